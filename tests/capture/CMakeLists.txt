firesteel_test(capture SOURCES limits_test.cpp training_test.cpp DEVICES cpu cuda)

# On XLA each test compiles several programs, so most run only with the label `full`.
set(quick "*.RecordsOnceAnd*:*.Draws*:*.IsShared*:*.AStepThatReadsAValue:*.FindsANumber*")
set(command ${CMAKE_COMMAND} -E env CPU_NUM_DEVICES=2 $<TARGET_FILE:test_capture> --device=xla
  --gtest_brief=1)
firesteel_add_test(capture.xla xla ${command} --gtest_filter=${quick})
firesteel_add_test(capture.xla.full "xla;full" ${command} --gtest_filter=-${quick})
