add_subdirectory(watch)
