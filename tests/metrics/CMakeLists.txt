firesteel_test(metrics SOURCES engine_test.cpp)
