firesteel_sources(
  HEADERS content_hash.h json_file.h npy.h
  SOURCES checksum.cpp content_hash.cpp json_file.cpp npy.cpp packed_value.cpp safetensors_reader.cpp
    safetensors_writer.cpp state_codec.cpp zip.cpp zip_writer.cpp)

target_link_libraries(firesteel PRIVATE firesteel_xxhash)

add_subdirectory(hub)
add_subdirectory(images)
add_subdirectory(jinja)
add_subdirectory(logs)
add_subdirectory(onnx)
add_subdirectory(pt2)
add_subdirectory(pt2_writer)
add_subdirectory(tables)
add_subdirectory(text)
add_subdirectory(tokenizer)
add_subdirectory(torch)
