firesteel_test(programs SLOW SOURCES
  ingredients.cpp outcome.cpp plain_loop.cpp process.cpp program.cpp programs_test.cpp)

set_tests_properties(programs.cpu.full PROPERTIES TIMEOUT 7200)

get_property(has_gloo GLOBAL PROPERTY FIRESTEEL_HAS_GLOO)
if(NOT has_gloo)
  firesteel_skipped_test(programs.ranks cpu "this build lacks Gloo's headers")
  return()
endif()
add_dependencies(test_programs firesteel_cli)
set(on_two_ranks firesteel_cli launch --nproc 2 -- $<TARGET_FILE:test_programs> --gtest_brief=1)
firesteel_add_test(programs.ranks cpu ${on_two_ranks} --gtest_filter=-Slow*)
firesteel_add_test(programs.ranks.full "cpu;full" ${on_two_ranks} --gtest_filter=Slow*)
