firesteel_test(graph SOURCES passes_test.cpp tracer_test.cpp verifier_test.cpp DEVICES cpu)
