firesteel_sources(
  SOURCES plan_files.cpp planning_driver.cpp step_finder.cpp)
