# The installed tree, and the CPack archive of it. All that it needs but LibTorch is inside it.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Firesteel)
set(private_dir ${CMAKE_INSTALL_LIBDIR}/firesteel)

install(TARGETS firesteel EXPORT FiresteelTargets LIBRARY FILE_SET HEADERS)
install(TARGETS firesteel_check EXPORT FiresteelTargets LIBRARY DESTINATION ${private_dir})
install(EXPORT FiresteelTargets NAMESPACE firesteel:: DESTINATION ${package_dir})

configure_package_config_file(cmake/FiresteelConfig.cmake.in FiresteelConfig.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(FiresteelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  cmake/FiresteelCopyLibraries.cmake cmake/FiresteelDeploy.cmake cmake/FiresteelTorch.cmake
  ${PROJECT_BINARY_DIR}/FiresteelConfig.cmake ${PROJECT_BINARY_DIR}/FiresteelConfigVersion.cmake
  DESTINATION ${package_dir})
install(FILES LICENSE packaging/THIRD_PARTY.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The offline bundle may have left it out.
install(PROGRAMS ${FIRESTEEL_XLA_CPU_PLUGIN} DESTINATION ${private_dir} OPTIONAL)

foreach(name IN LISTS private_libraries)
  file(REAL_PATH ${private_output}/${name} library)
  install(PROGRAMS ${library} DESTINATION ${private_dir} RENAME ${name})
endforeach()

# `cmake --install BUILD --component libtorch` adds LibTorch's libraries, for a machine with none.
install(CODE "
  include(\"${PROJECT_SOURCE_DIR}/cmake/FiresteelCopyLibraries.cmake\")
  firesteel_copy_libraries(\"$<TARGET_FILE:firesteel>\" \"${private_dir}\")"
  COMPONENT libtorch EXCLUDE_FROM_ALL)

if(PROJECT_IS_TOP_LEVEL)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" torch_minor ${FIRESTEEL_TORCH_VERSION})
  set(CPACK_PACKAGE_FILE_NAME
    firesteel-${PROJECT_VERSION}-libtorch${torch_minor}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR "")
  include(CPack)
endif()
