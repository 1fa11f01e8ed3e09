# Stands in for a LibTorch of another version.
add_library(other_libtorch MODULE other_libtorch.cpp)
firesteel_defaults(other_libtorch)
set_target_properties(other_libtorch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(package_test name labels)
  firesteel_add_test(package.${name} "package;${labels}" ${CMAKE_COMMAND} -E env
    CMAKE=${CMAKE_COMMAND} CMAKE_GENERATOR=${CMAKE_GENERATOR} CXX=${CMAKE_CXX_COMPILER}
    LIBTORCH=${FIRESTEEL_TORCH_PREFIX} bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${name})
endfunction()

if(no_xla)
  package_test(installed cpu)
else()
  package_test(installed "xla;optimized")
endif()
package_test(exports cpu)
package_test(mismatch cpu)
package_test(archive "xla;full")
package_test(deployed "xla;full")
package_test(fetched "xla;full")
package_test(headers "cpu;full")

# So that the compiler's warnings and the linter see the program too.
add_executable(package_consumer consumer/main.cpp)
firesteel_test_defaults(package_consumer)
