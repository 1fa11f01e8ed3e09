firesteel_test(engine SOURCES events_test.cpp property_test.cpp run_test.cpp DEVICES cpu)
firesteel_test(engine_supervised SOURCES supervised_test.cpp)
