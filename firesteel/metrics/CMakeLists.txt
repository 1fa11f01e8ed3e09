firesteel_sources(
  HEADERS accuracy.h classification_options.h input.h loss.h metric.h running_average.h state.h
    usage.h
  SOURCES accuracy.cpp attach.cpp common.cpp goals.cpp labels.cpp loss.cpp metric.cpp node.cpp
    running_average.cpp state.cpp state_io.cpp)

foreach(family IN ITEMS classification compose distributions regression text vision)
  add_subdirectory(${family})
endforeach()
