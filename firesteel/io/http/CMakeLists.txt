firesteel_sources(
  SOURCES base64.cpp curl.cpp http.cpp)

target_link_libraries(firesteel PRIVATE firesteel_curl_headers)
