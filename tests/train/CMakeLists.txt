firesteel_test(recomputation SOURCES activation_checkpoint_test.cpp tbptt_test.cpp)
firesteel_test(train SOURCES
  accumulation_test.cpp batches_test.cpp callables_test.cpp cases_test.cpp loss_test.cpp
  own_step_test.cpp precision_test.cpp several_steps_test.cpp tied_weights_test.cpp
  weight_check_test.cpp)

firesteel_test(model_loss DEVICES cpu cuda SOURCES model_loss_test.cpp)
set(command test_model_loss --device=xla --gtest_brief=1)
firesteel_add_test(model_loss.xla xla ${command} --gtest_filter=*.AWindow*)
firesteel_add_test(model_loss.xla.full "xla;full" ${command} --gtest_filter=-*.AWindow*)

set(torch_headers $<TARGET_PROPERTY:firesteel::torch,INTERFACE_INCLUDE_DIRECTORIES>)
add_test(NAME misfits COMMAND_EXPAND_LISTS COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/misfits.sh
  ${CMAKE_CXX_COMPILER} -I${PROJECT_SOURCE_DIR} "-isystem$<JOIN:${torch_headers},;-isystem>")
set_tests_properties(misfits PROPERTIES LABELS cpu)
