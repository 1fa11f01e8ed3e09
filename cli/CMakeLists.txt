# Two units: one reads CLI11's headers, and the other all of Firesteel's.
set(commands checkpoint.cpp device_reports.cpp devices.cpp export.cpp launch.cpp main.cpp report.cpp
  table.cpp train/flags.cpp)
set(train arrays.cpp checks.cpp data.cpp engines.cpp folder.cpp images.cpp messages.cpp model.cpp
  objective.cpp optimizer.cpp run.cpp table.cpp text.cpp text_model.cpp)
list(TRANSFORM train PREPEND train/)
set_source_files_properties(${commands} PROPERTIES UNITY_GROUP commands)
set_source_files_properties(${train} PROPERTIES UNITY_GROUP train)

firesteel_program(firesteel_cli ${commands} ${train})
set_target_properties(firesteel_cli PROPERTIES OUTPUT_NAME firesteel UNITY_BUILD_MODE GROUP)
target_link_libraries(firesteel_cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(firesteel_cli PRIVATE FIRESTEEL_VERSION="${PROJECT_VERSION}")
firesteel_search_as_installed(firesteel_cli)
install(TARGETS firesteel_cli)
