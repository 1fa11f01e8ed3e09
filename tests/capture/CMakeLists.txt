firesteel_test(capture SLOW DEVICES cpu cuda
  SOURCES changes_test.cpp limits_test.cpp random_models_test.cpp training_test.cpp update_test.cpp)

# On XLA each test compiles several programs, so most run only with the label `full`.
string(JOIN : quick *.RecordsOnceAnd* *.Draws* *.IsShared* *.AStepThatReadsAValue *.FindsANumber*
  CaptureLimits.Constants* CaptureLimits.CheckpointedDropout* Changes.* RandomModels.*
  Update.*OfAdamW* Update.IsCutOff* Update.IsOneProgram*)
set(command ${CMAKE_COMMAND} -E env CPU_NUM_DEVICES=2 $<TARGET_FILE:test_capture> --device=xla
  --gtest_brief=1)
firesteel_add_test(capture.xla xla ${command} --gtest_filter=${quick})
firesteel_add_test(capture.xla.full "xla;full" ${command} --gtest_filter=-${quick})

firesteel_test(inference THREADS DEVICES cpu cuda
  SOURCES actors_test.cpp evaluation_test.cpp predictor_test.cpp)
string(JOIN : quick *.SeesWeights* *.DrawsWhat* *.ShareAPredictor* *.IsOnByDefault*)
set(command test_inference --device=xla --gtest_brief=1)
firesteel_add_test(inference.xla xla ${command} --gtest_filter=${quick})
firesteel_add_test(inference.xla.full "xla;full" ${command} --gtest_filter=-${quick})
