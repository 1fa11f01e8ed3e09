firesteel_sources(
  SOURCES pt2_archive.cpp pt2_arguments.cpp pt2_example.cpp pt2_expressions.cpp pt2_file.cpp
    pt2_json.cpp pt2_layers.cpp pt2_nodes.cpp pt2_program.cpp pt2_sizes.cpp pt2_trees.cpp
    pt2_types.cpp pt2_weights.cpp)
