# firesteel_manual_program(TARGET CONTEXT PAGE...)
# Compiles and links the C++ blocks of Markdown pages, with the variables of the header CONTEXT.
function(firesteel_manual_program target context)
  set(extract ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/extract.awk)
  add_custom_command(OUTPUT ${target}.cpp DEPENDS ${extract} ${ARGN}
    COMMAND awk -v context=${context} -f ${extract} ${ARGN} > ${target}.cpp VERBATIM)
  add_executable(${target} ${target}.cpp)
  firesteel_test_defaults(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  # Examples name results that they do not use, and their `main` is in a namespace here.
  target_compile_options(${target} PRIVATE -Wno-unused -Wno-unused-parameter -Wno-return-type)
endfunction()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
firesteel_manual_program(docs_examples ${CMAKE_CURRENT_SOURCE_DIR}/context.h ${pages})

firesteel_python_test(docs.manual "cpu;needs-doxygen" tests/docs/test_manual.py)
firesteel_python_test(docs.help cpu tests/docs/test_help.py)
