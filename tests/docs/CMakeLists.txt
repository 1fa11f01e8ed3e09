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

# The blocks that show the library's own code use names that it does not export, so they are
# compiled and not linked.
add_custom_command(OUTPUT docs_library.cpp DEPENDS extract.awk ${pages}
  COMMAND awk -f ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk ${pages} > docs_library.cpp VERBATIM)
add_library(docs_library OBJECT docs_library.cpp)
firesteel_test_defaults(docs_library)
set_target_properties(docs_library PROPERTIES UNITY_BUILD OFF)
target_include_directories(docs_library SYSTEM PRIVATE
  $<FILTER:$<TARGET_PROPERTY:firesteel,INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>)
target_compile_options(docs_library PRIVATE -fPIE -Wno-unused)

# The pages whose programs are also run.
foreach(page IN ITEMS first-program tutorial)
  string(REPLACE - _ program docs_${page})
  set(source ${PROJECT_SOURCE_DIR}/docs/${page}.md)
  add_custom_command(OUTPUT ${program}.cpp DEPENDS program.awk ${source}
    COMMAND awk -f ${CMAKE_CURRENT_SOURCE_DIR}/program.awk ${source} > ${program}.cpp VERBATIM)
  add_executable(${program} ${program}.cpp)
  firesteel_test_defaults(${program})
  set_target_properties(${program} PROPERTIES UNITY_BUILD OFF)
endforeach()

firesteel_python_test(docs.first_program cpu tests/docs/test_first_program.py)
get_property(has_gloo GLOBAL PROPERTY FIRESTEEL_HAS_GLOO)
if(NOT has_gloo)
  set_property(TEST docs.first_program APPEND PROPERTY ENVIRONMENT FIRESTEEL_TEST_NO_GLOO=1)
endif()
firesteel_python_test(docs.tutorial "cpu;needs-models" tests/docs/test_tutorial.py -m "not full")
firesteel_python_test(docs.tutorial.full "cpu;full;needs-models" tests/docs/test_tutorial.py -m full)
set_property(TEST docs.tutorial.full APPEND PROPERTY ENVIRONMENT CMAKE=${CMAKE_COMMAND}
  CMAKE_GENERATOR=${CMAKE_GENERATOR} CXX=${CMAKE_CXX_COMPILER} LIBTORCH=${FIRESTEEL_TORCH_PREFIX})
firesteel_python_test(docs.manual "cpu;needs-doxygen" tests/docs/test_manual.py)
firesteel_python_test(docs.environment cpu tests/docs/test_environment.py)
firesteel_python_test(docs.help cpu tests/docs/test_help.py)
