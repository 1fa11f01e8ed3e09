firesteel_sources(
  HEADERS file_error.h
  SOURCES durable_file.cpp file_lock.cpp input_file.cpp json.cpp lock_claim.cpp memory.cpp
    protobuf.cpp text_encoding.cpp)

target_link_libraries(firesteel PRIVATE Iconv::Iconv)

add_subdirectory(http)
add_subdirectory(launch)
add_subdirectory(process)
