# The C libraries that go with Firesteel, in lib/firesteel: each one that it links, and what that
# loads from its own folder, unless the folder is the system's or LibTorch's. The build tree has
# links to them, so that it is laid out as an installed tree is.

set(private_libraries "")
set(private_output ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/firesteel)
file(MAKE_DIRECTORY ${private_output})

block(PROPAGATE private_libraries)
  foreach(library IN LISTS linked_libraries)
    cmake_path(GET library PARENT_PATH folder)
    if(NOT library MATCHES "\\.so$" OR folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES
        OR folder STREQUAL FIRESTEEL_TORCH_LIBRARY_DIR)
      continue()
    endif()
    file(REAL_PATH ${library} real)
    cmake_path(GET real FILENAME name)
    string(REGEX MATCH "^.*\\.so(\\.[0-9]+)?" soname ${name})
    execute_process(COMMAND ldd ${library} OUTPUT_VARIABLE listing ERROR_QUIET)
    string(REGEX MATCHALL "[^\t\n ]+ => " loaded "${listing}")
    list(TRANSFORM loaded REPLACE " => $" "")
    # The compiler's own libraries must be the ones of the user's program.
    list(FILTER loaded EXCLUDE REGEX "^lib(stdc\\+\\+|gcc_s|c|m)\\.")
    foreach(name IN LISTS soname loaded)
      if(EXISTS ${folder}/${name})
        file(CREATE_LINK ${folder}/${name} ${private_output}/${name} SYMBOLIC)
        list(APPEND private_libraries ${name})
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES private_libraries)
endblock()
