firesteel_sources(
  HEADERS accuracy.h classification_options.h input.h loss.h metric.h model_loss.h
    running_average.h state.h usage.h
  SOURCES accuracy.cpp attach.cpp common.cpp goals.cpp labels.cpp loss.cpp metric.cpp node.cpp
    running_average.cpp state.cpp state_io.cpp)

add_subdirectory(classification)
add_subdirectory(compose)
add_subdirectory(distributions)
add_subdirectory(regression)
add_subdirectory(text)
add_subdirectory(vision)
