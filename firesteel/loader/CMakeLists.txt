# What the dynamic loader sees of the library: its exports, and what lies in lib/firesteel.

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(firesteel PRIVATE LINKER:--version-script=${exports})
set_target_properties(firesteel PROPERTIES LINK_DEPENDS ${exports})
firesteel_search_as_installed(firesteel)

# It runs before a sanitizer has started, and before the loader can bind a call lazily.
add_library(firesteel_check SHARED check_libtorch.cpp)
block()
  set(FIRESTEEL_SANITIZE "")
  firesteel_defaults(firesteel_check)
endblock()
set_target_properties(firesteel_check PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${private_output} INSTALL_RPATH "")
firesteel_search_as_installed(firesteel_check)
target_compile_features(firesteel_check PRIVATE cxx_std_20)
target_compile_options(firesteel_check PRIVATE -fno-plt -fno-sanitize=all)
target_include_directories(firesteel_check SYSTEM PRIVATE ${FIRESTEEL_TORCH_PREFIX}/include)
target_link_libraries(firesteel PRIVATE firesteel_check)
target_link_options(firesteel PRIVATE LINKER:--no-as-needed)

file(CREATE_LINK ${FIRESTEEL_XLA_CPU_PLUGIN} ${private_output}/xla_cpu_pjrt.so SYMBOLIC)
