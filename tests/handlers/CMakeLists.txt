firesteel_test(handlers SOURCES scheduler_test.cpp)
