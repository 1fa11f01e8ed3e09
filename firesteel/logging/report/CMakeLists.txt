firesteel_sources(
  SOURCES comparison.cpp curve.cpp log_reader.cpp page.cpp ranking.cpp run_finder.cpp
    run_summary.cpp)

# The page's style and scripts are compiled in.
set(report_scripts elements.js chart.js panels.js ranking.js run_table.js page.js)
list(TRANSFORM report_scripts PREPEND assets/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS assets/style.css ${report_scripts})
file(READ assets/style.css report_style)
set(report_script "")
foreach(script IN LISTS report_scripts)
  file(READ ${script} text)
  string(APPEND report_script "${text}\n")
endforeach()
configure_file(assets/report_assets.h.in report_assets.h @ONLY)
set_source_files_properties(page.cpp TARGET_DIRECTORY firesteel
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
