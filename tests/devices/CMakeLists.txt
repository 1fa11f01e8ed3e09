firesteel_test(devices SOURCES device_test.cpp)
firesteel_python_test(devices_tpu xla tests/devices/tpu_test.py)
firesteel_python_test(devices_plan "xla;needs-libtpu" tests/devices/plan_test.py -k "not everywhere")
firesteel_python_test(devices_plan.full "xla;full;needs-libtpu" tests/devices/plan_test.py -k everywhere)
