firesteel_test(core DEVICES cpu SOURCES value_test.cpp)
