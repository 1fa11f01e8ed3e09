firesteel_sources(HEADERS hub.h
  SOURCES curl.cpp http.cpp hub.cpp hub_answers.cpp hub_blob.cpp hub_cache.cpp hub_client.cpp
    hub_settings.cpp)
target_link_libraries(firesteel PRIVATE firesteel_curl_headers firesteel_md)
