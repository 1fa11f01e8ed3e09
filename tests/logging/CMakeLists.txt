firesteel_test(logging SOURCES progress_bar_test.cpp)
