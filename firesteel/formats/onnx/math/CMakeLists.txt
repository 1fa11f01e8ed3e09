firesteel_sources(SOURCES binary.cpp functions.cpp gradients.cpp indexing.cpp logic.cpp math_rules.cpp
  products.cpp reducing.cpp reductions.cpp scattering.cpp solving.cpp sorting.cpp unary.cpp)
