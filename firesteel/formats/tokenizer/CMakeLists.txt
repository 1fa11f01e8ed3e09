firesteel_sources(
  HEADERS tokenizer.h
  SOURCES added_tokens.cpp framing.cpp load.cpp parts.cpp tokenizer.cpp)

add_subdirectory(base)
add_subdirectory(models)
add_subdirectory(steps)
