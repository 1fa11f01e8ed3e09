firesteel_sources(
  SOURCES arithmetic.cpp comparisons.cpp distances.cpp fourier.cpp matrices.cpp reductions.cpp
    sorting.cpp special.cpp unary.cpp)
