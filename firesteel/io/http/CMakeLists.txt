firesteel_sources(
  SOURCES curl.cpp http.cpp)

target_link_libraries(firesteel PRIVATE firesteel_curl_headers)
