add_executable(example_probe probe.cpp)
firesteel_test_defaults(example_probe)

foreach(device IN ITEMS cpu xla cuda)
  set(test tests/examples/test_examples.py -k ${device} -m)
  firesteel_python_test(examples.${device} ${device} ${test} "not full")
  firesteel_python_test(examples.${device}.full "${device};full" ${test} full)
  firesteel_python_test(examples.pretrained.${device} ${device}
    tests/examples/test_pretrained.py -k ${device})
  block()
    set(FIRESTEEL_TEST_PYTHON ${PROJECT_SOURCE_DIR}/.deps/models/bin/python)
    firesteel_python_test(examples.transformers.${device}.full "${device};full"
      tests/examples/test_transformers.py -k ${device})
  endblock()
endforeach()
firesteel_python_test(examples.hub cpu tests/examples/test_hub.py)
