firesteel_sources(
  HEADERS file_error.h
  SOURCES durable_file.cpp file_lock.cpp growing_file.cpp input_file.cpp json.cpp lock_claim.cpp
    memory.cpp number_text.cpp protobuf.cpp terminal.cpp text_encoding.cpp)

target_link_libraries(firesteel PRIVATE Iconv::Iconv firesteel_protozero)

add_subdirectory(http)
add_subdirectory(launch)
add_subdirectory(process)
add_subdirectory(sockets)
