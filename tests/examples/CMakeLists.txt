add_executable(example_probe probe.cpp)
firesteel_test_defaults(example_probe)
if(FIRESTEEL_BUILD_EXAMPLES)
  add_dependencies(cuda_tests example_probe examples)
endif()

foreach(device IN ITEMS cpu xla cuda)
  set(test tests/examples/test_examples.py -k ${device} -m)
  firesteel_python_test(examples.${device} "${device};optimized" ${test} "not full")
  firesteel_python_test(examples.${device}.full "${device};full" ${test} full)
  firesteel_python_test(examples.pretrained.${device} "${device};optimized"
    tests/examples/test_pretrained.py -k ${device} -m "not full")
  firesteel_python_test(examples.transformers.${device}.full "${device};full;needs-models"
    tests/examples/test_transformers.py -k ${device})
endforeach()
firesteel_python_test(examples.pretrained.xla.full "xla;full" tests/examples/test_pretrained.py -m full)
