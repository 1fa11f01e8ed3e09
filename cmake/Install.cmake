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

# The C libraries are shipped, unless they are the system's or lie beside LibTorch.
foreach(library IN ITEMS ${ZLIB_LIBRARY_RELEASE} ${PNG_LIBRARY_RELEASE} ${JPEG_LIBRARY_RELEASE})
  cmake_path(GET library PARENT_PATH folder)
  if(library MATCHES "\\.so$" AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES
      AND NOT folder STREQUAL FIRESTEEL_TORCH_LIBRARY_DIR)
    file(REAL_PATH ${library} library)
    cmake_path(GET library FILENAME name)
    string(REGEX MATCH "^.*\\.so(\\.[0-9]+)?" soname ${name})
    install(PROGRAMS ${library} DESTINATION ${private_dir} RENAME ${soname})
  endif()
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
