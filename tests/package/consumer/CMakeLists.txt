cmake_minimum_required(VERSION 3.25...4.0)
project(Consumer CXX)

if(FIRESTEEL_URL)
  include(FetchContent)
  FetchContent_Declare(Firesteel GIT_REPOSITORY ${FIRESTEEL_URL} GIT_TAG ${FIRESTEEL_COMMIT})
  FetchContent_MakeAvailable(Firesteel)
else()
  find_package(Firesteel REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE firesteel::firesteel)
firesteel_deploy(consumer XLA)
