firesteel_test(checkpoint THREADS SOURCES
  changed_run_test.cpp edited_program_test.cpp frozen_test.cpp kept_work_test.cpp kept_files_test.cpp
  migration_test.cpp optimizer_state_test.cpp place_in_data_test.cpp resume_test.cpp
  saving_test.cpp self_play_test.cpp)
foreach(device IN ITEMS cpu xla)
  set(demo tests/checkpoint/test_demo.py -k)
  firesteel_python_test(checkpoint.demo.${device} "${device};optimized" ${demo}
    "${device} and not full")
  firesteel_python_test(checkpoint.demo.${device}.full "${device};full" ${demo} "${device} and full")
endforeach()
