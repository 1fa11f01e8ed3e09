firesteel_program(firesteel_cli
  checkpoint.cpp device_reports.cpp devices.cpp launch.cpp main.cpp report.cpp table.cpp)
set_target_properties(firesteel_cli PROPERTIES OUTPUT_NAME firesteel)
target_link_libraries(firesteel_cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(firesteel_cli PRIVATE FIRESTEEL_VERSION="${PROJECT_VERSION}")
firesteel_search_as_installed(firesteel_cli)
install(TARGETS firesteel_cli)
