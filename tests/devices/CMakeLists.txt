firesteel_test(devices SOURCES backend_test.cpp device_test.cpp)

add_executable(planned_program planned_program.cpp)
firesteel_test_defaults(planned_program)

firesteel_python_test(devices_planning xla tests/devices/planning_test.py)
firesteel_python_test(devices_tpu "xla;optimized" tests/devices/tpu_test.py)
firesteel_python_test(devices_plan "xla;needs-libtpu" tests/devices/plan_test.py -k "not everywhere")
firesteel_python_test(devices_plan.full "xla;full;needs-libtpu" tests/devices/plan_test.py -k everywhere)
