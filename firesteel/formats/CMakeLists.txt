firesteel_sources(
  HEADERS npy.h
  SOURCES checksum.cpp npy.cpp safetensors_reader.cpp safetensors_writer.cpp zip.cpp)

target_link_libraries(firesteel PRIVATE firesteel_xxhash)

add_subdirectory(hub)
add_subdirectory(images)
add_subdirectory(tables)
add_subdirectory(torch)
