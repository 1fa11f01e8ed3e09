include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Firesteel)
install(TARGETS firesteel EXPORT FiresteelTargets LIBRARY FILE_SET HEADERS)
install(EXPORT FiresteelTargets NAMESPACE firesteel:: DESTINATION ${package_dir})

configure_package_config_file(cmake/FiresteelConfig.cmake.in FiresteelConfig.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(FiresteelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/FiresteelTorch.cmake ${PROJECT_BINARY_DIR}/FiresteelConfig.cmake
  ${PROJECT_BINARY_DIR}/FiresteelConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The library looks for the plugin beside itself. It is 250 MB, so it is its own component:
# `cmake --install BUILD --component xla_cpu_plugin`.
install(FILES ${FIRESTEEL_XLA_CPU_PLUGIN} DESTINATION ${CMAKE_INSTALL_LIBDIR}/firesteel
  COMPONENT xla_cpu_plugin EXCLUDE_FROM_ALL)
