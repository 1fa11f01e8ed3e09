firesteel_python_test(demo "xla;optimized" tests/demo/demo_test.py -k "not whole")
firesteel_python_test(demo.full "xla;full" tests/demo/demo_test.py -k whole)
