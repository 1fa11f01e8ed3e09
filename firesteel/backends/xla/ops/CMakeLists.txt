firesteel_sources(
  SOURCES all.cpp distributions.cpp factories.cpp indexing.cpp layout.cpp optimizers.cpp random.cpp)

add_subdirectory(layers)
add_subdirectory(math)
add_subdirectory(support)
