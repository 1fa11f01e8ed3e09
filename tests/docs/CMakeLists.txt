# Compiles every example in the README and the docs.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(extract ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk)
add_custom_command(OUTPUT examples.cpp DEPENDS ${extract} ${pages}
  COMMAND awk -f ${extract} ${pages} > examples.cpp VERBATIM)
add_library(docs_examples OBJECT examples.cpp)
firesteel_test_defaults(docs_examples)
set_target_properties(docs_examples PROPERTIES UNITY_BUILD OFF)
# Examples name results that they do not use, and their `main` is in a namespace here.
target_compile_options(docs_examples PRIVATE -fPIE -Wno-unused -Wno-unused-parameter -Wno-return-type)

firesteel_python_test(docs.manual cpu tests/docs/test_manual.py)
firesteel_python_test(docs.help cpu tests/docs/test_help.py)
