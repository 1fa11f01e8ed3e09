get_property(has_gloo GLOBAL PROPERTY FIRESTEEL_HAS_GLOO)
if(NOT has_gloo)
  firesteel_skipped_test(launchers cpu "this build lacks Gloo's headers")
  return()
endif()

add_executable(launched_rank rank.cpp)
firesteel_test_defaults(launched_rank)

# Cases with "full" in their names run only under `./run test --full`.
function(firesteel_launcher_test name labels)
  list(TRANSFORM ARGN PREPEND tests/launchers/ OUTPUT_VARIABLE files)
  firesteel_python_test(launchers.${name} "cpu;${labels}" ${files} -k "not full")
  firesteel_python_test(launchers.${name}.full "cpu;full;${labels}" ${files} -k full)
endfunction()
firesteel_launcher_test(own needs-libtpu
  test_children.py test_hosts.py test_launch.py test_strangers.py test_variables.py)
firesteel_launcher_test(real "needs-mpich;needs-openmpi" test_mpi.py test_slurm.py)
