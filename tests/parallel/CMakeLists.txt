add_executable(test_sharing sharing_test.cpp)
firesteel_test_defaults(test_sharing)
target_link_libraries(test_sharing PRIVATE firesteel_test_support)
add_dependencies(test_sharing firesteel_cli fake_tpu)
set(suite $<TARGET_FILE:test_sharing> --gtest_brief=1)

firesteel_add_test(sharing.alone cpu ${suite} --gtest_filter=Alone.*)
firesteel_add_test(sharing.replicas xla ${suite} --device=xla --gtest_filter=Alone.*:Replicas.*)

add_executable(hosts_program hosts_program.cpp)
firesteel_test_defaults(hosts_program)
firesteel_python_test(hosts xla tests/parallel/test_hosts.py -k "not in_full")
firesteel_python_test(hosts.full "xla;full" tests/parallel/test_hosts.py -k in_full)
firesteel_python_test(uploads xla tests/parallel/test_plugin_calls.py)

get_property(has_gloo GLOBAL PROPERTY FIRESTEEL_HAS_GLOO)
if(NOT has_gloo)
  firesteel_skipped_test(sharing.ranks cpu "this build lacks Gloo's headers")
  return()
endif()
firesteel_add_test(sharing.ranks cpu firesteel_cli launch --nproc 2 --
  ${suite} --gtest_filter=Ranks.*)
firesteel_add_test(sharing.ranks_with_replicas xla firesteel_cli launch --nproc 2 --
  ${suite} --device=xla --gtest_filter=RanksWithReplicas.*)
