firesteel_sources(
  SOURCES bindings.cpp difference.cpp draws.cpp graph.cpp interception.cpp interpreter.cpp
    operators.cpp printer.cpp traced_memory.cpp tracer.cpp undo.cpp verifier.cpp)

add_subdirectory(model)
add_subdirectory(passes)
add_subdirectory(rewrite)
add_subdirectory(watch)
