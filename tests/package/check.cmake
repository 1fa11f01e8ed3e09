# Installs the build, moves the installed tree, and builds and runs an outside project against it.

set(work ${CMAKE_CURRENT_BINARY_DIR}/work)
file(REMOVE_RECURSE ${work})

function(step)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

step(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/installed OUTPUT_QUIET)
file(RENAME ${work}/installed ${work}/moved)
step(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/consumer -B ${work}/build -G ${GENERATOR}
  -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_PREFIX_PATH=${work}/moved)
step(${CMAKE_COMMAND} --build ${work}/build)
step(${work}/build/consumer)
step(${work}/moved/bin/firesteel --version)
file(REMOVE_RECURSE ${work})
