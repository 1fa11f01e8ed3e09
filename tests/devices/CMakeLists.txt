firesteel_test(devices SOURCES device_test.cpp)
firesteel_python_test(devices_tpu xla tests/devices/tpu_test.py)
firesteel_python_test(devices_plan xla tests/devices/plan_test.py -k "not everywhere")
firesteel_python_test(devices_plan.full "xla;full" tests/devices/plan_test.py -k everywhere)
