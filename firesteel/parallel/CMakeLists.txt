add_subdirectory(ranks)
