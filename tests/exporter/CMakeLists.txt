firesteel_test(exporter SOURCES modules_test.cpp sizes_test.cpp)

set(workloads ${PROJECT_SOURCE_DIR}/benchmarks/steps/workloads.cpp)
add_executable(export_specimens models/main.cpp ${workloads})
firesteel_test_defaults(export_specimens)
set_target_properties(export_specimens PROPERTIES UNITY_BUILD OFF)
add_dependencies(cuda_tests export_specimens)
foreach(device IN ITEMS cpu xla cuda)
  set(test tests/exporter/test_cpp_models.py -k ${device} -m)
  firesteel_python_test(exporter.cpp_models.${device} ${device} ${test} "not full")
  firesteel_python_test(exporter.cpp_models.${device}.full "${device};full" ${test} full)
endforeach()

firesteel_python_test(exporter.onnx_math cpu tests/exporter/test_onnx_math.py -m "not full")
firesteel_python_test(exporter.onnx_math.full "cpu;full" tests/exporter/test_onnx_math.py -m full)
set_tests_properties(exporter.onnx_math.full PROPERTIES TIMEOUT 7200)

set(onnx_tests tests/exporter/test_onnx_file.py tests/exporter/test_onnx_flow.py
  tests/exporter/test_onnx_shapes.py tests/exporter/test_onnx_writes.py)
firesteel_python_test(exporter.onnx cpu ${onnx_tests} -m "not full" -k "not xla")
firesteel_python_test(exporter.onnx.full "cpu;full" ${onnx_tests} -m full)
firesteel_python_test(exporter.onnx.xla xla tests/exporter/test_onnx_file.py -k xla)

set(layer_tests tests/exporter/test_onnx_layers.py tests/exporter/test_onnx_losses.py
  tests/exporter/test_onnx_images.py tests/exporter/test_onnx_sequences.py)
firesteel_python_test(exporter.onnx_layers cpu ${layer_tests} -m "not full")
firesteel_python_test(exporter.onnx_layers.full "cpu;full" ${layer_tests} -m full)

set(test tests/exporter/test_pt2_archive.py tests/exporter/test_pt2_calls.py
  tests/exporter/test_pt2_graphs.py tests/exporter/test_pt2_modes.py -k "not xla and not cuda" -m)
firesteel_python_test(exporter.pt2 cpu ${test} "not full")
firesteel_python_test(exporter.pt2.full "cpu;full" ${test} full)
foreach(device IN ITEMS xla cuda)
  firesteel_python_test(exporter.pt2.${device}.full "${device};full" tests/exporter/test_pt2_archive.py -k ${device})
endforeach()
