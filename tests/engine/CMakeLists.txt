firesteel_test(engine DEVICES cpu SOURCES
  error_test.cpp events_test.cpp more_epochs_test.cpp property_test.cpp run_test.cpp)
firesteel_test(engine_attach_cost DEVICES cpu SOURCES attach_cost_test.cpp)
firesteel_test(engine_supervised SOURCES supervised_test.cpp)
