cmake_minimum_required(VERSION 3.25)
project(Consumer CXX)

find_package(Firesteel REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE firesteel::firesteel)
