firesteel_test(recomputation SOURCES activation_checkpoint_test.cpp tbptt_test.cpp)
firesteel_test(train SOURCES accumulation_test.cpp batches_test.cpp cases_test.cpp precision_test.cpp)
