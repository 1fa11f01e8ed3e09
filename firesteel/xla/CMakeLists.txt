# A folder uses only the folders on earlier lines.
foreach(folder IN ITEMS
    pjrt stablehlo
    graph
    runtime
    aten
    ops)
  add_subdirectory(${folder})
endforeach()
firesteel_sources(SOURCES backend.cpp tpu_compiler.cpp)
