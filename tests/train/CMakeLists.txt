firesteel_test(recomputation SOURCES activation_checkpoint_test.cpp tbptt_test.cpp)
firesteel_test(train SOURCES
  accumulation_test.cpp batches_test.cpp callables_test.cpp cases_test.cpp loss_test.cpp
  own_step_test.cpp precision_test.cpp several_steps_test.cpp tied_weights_test.cpp
  weight_check_test.cpp)
