# firesteel_deploy(PROGRAM [XLA] [COMPONENT NAME])
# Makes `cmake --install` put PROGRAM in bin/, and every library that it loads in lib/, so that the
# folder runs on a machine that has only glibc. XLA adds XLA's CPU plugin.
function(firesteel_deploy program)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "XLA" "COMPONENT" "")
  if(NOT TARGET ${program} OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "firesteel_deploy: expected a target, then XLA or COMPONENT NAME, got '${ARGV}'")
  endif()
  set(component "")
  if(ARG_COMPONENT)
    set(component COMPONENT ${ARG_COMPONENT})
  endif()

  set_target_properties(${program} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  # As an RPATH, and not a RUNPATH, it also serves the libraries that have no path of their own.
  target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${program} RUNTIME DESTINATION bin ${component})
  install(CODE "
    include(\"${CMAKE_CURRENT_FUNCTION_LIST_DIR}/FiresteelCopyLibraries.cmake\")
    firesteel_copy_libraries(\"$<TARGET_FILE:${program}>\" lib)" ${component})
  if(ARG_XLA)
    install(CODE "
      file(REAL_PATH \"$<TARGET_FILE_DIR:firesteel::firesteel>/firesteel/xla_cpu_pjrt.so\" plugin)
      file(INSTALL \"\${plugin}\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/lib/firesteel\" TYPE PROGRAM)"
      ${component})
  endif()
endfunction()
