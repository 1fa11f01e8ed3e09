# Runs at install time.

# Installs in `destination` every library that `binary` loads, but for glibc and the GPU's driver.
# The loader is asked, since file(GET_RUNTIME_DEPENDENCIES) stops at a library that two folders have.
function(firesteel_copy_libraries binary destination)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LD_DEBUG=libs ldd ${binary}
    OUTPUT_VARIABLE listing ERROR_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "find library=[^ ]+" sought "${listing}")
  list(TRANSFORM sought REPLACE "^find library=" "")
  string(REGEX MATCHALL "[^\t\n]+ => [^\n]+" lines "${listing}")
  set(libraries "")
  foreach(line IN LISTS lines)
    if(line MATCHES "^(lib(c|m|dl|rt|pthread|util|resolv|mvec|cuda|nvidia-ml)\\.so|.*ld-linux)")
      continue()
    elseif(NOT line MATCHES " => (/.+) \\(0x")
      message(FATAL_ERROR "Cannot copy what ${binary} needs: ${line}")
    endif()
    list(APPEND libraries ${CMAKE_MATCH_1})
    # These open their neighbours at run time.
    cmake_path(GET CMAKE_MATCH_1 PARENT_PATH folder)
    set(opened "")
    if(line MATCHES "^libmkl_core\\.")
      file(GLOB opened ${folder}/libmkl_def.so* ${folder}/libmkl_mc*.so* ${folder}/libmkl_avx*.so*
        ${folder}/libmkl_vml_*.so*)
    elseif(line MATCHES "^(libcudnn|libnvrtc|libtorch_cuda)\\.")
      file(GLOB opened ${folder}/${CMAKE_MATCH_1}[-_]*.so*)
    endif()
    list(APPEND libraries ${opened})
  endforeach()

  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} file)
    file(INSTALL ${file} DESTINATION ${destination} TYPE PROGRAM RENAME ${name})
    # A file that is sought by two names is listed once, as conda's OpenMP is.
    foreach(other IN LISTS sought)
      cmake_path(REPLACE_FILENAME library ${other} OUTPUT_VARIABLE neighbour)
      if(NOT EXISTS ${neighbour})
        continue()
      endif()
      file(REAL_PATH ${neighbour} other_file)
      if(other_file STREQUAL file AND NOT other STREQUAL name)
        file(CREATE_LINK ${name} $ENV{DESTDIR}${destination}/${other} SYMBOLIC)
      endif()
    endforeach()
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()
