add_library(metric_catalog OBJECT catalog.cpp samples.cpp)
firesteel_test_defaults(metric_catalog)
target_compile_options(metric_catalog PRIVATE -fPIE)

firesteel_test(metrics SLOW SOURCES edge_test.cpp engine_test.cpp property_test.cpp)
target_link_libraries(test_metrics PRIVATE metric_catalog)

add_executable(print_metrics print_metrics.cpp ../support/support.cpp)
firesteel_test_defaults(print_metrics)
target_compile_definitions(print_metrics PRIVATE FIRESTEEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(print_metrics PRIVATE metric_catalog)
foreach(device IN ITEMS cpu xla)
  firesteel_python_test(metric_oracles.${device} ${device} tests/metrics/test_metric_oracles.py -k ${device})
endforeach()
