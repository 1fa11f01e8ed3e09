add_executable(exported_training program.cpp)
firesteel_test_defaults(exported_training)

set(file tests/exported_training/test_training.py)
firesteel_python_test(exported_training "cpu;xla;needs-models" ${file} -m "not full")
firesteel_python_test(exported_training.full "cpu;xla;full;needs-models" ${file} -m full)
