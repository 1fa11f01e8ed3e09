firesteel_sources(
  HEADERS confusion_matrix.h curves.h fairness.h precision_recall.h ranking.h
  SOURCES confusion_matrix.cpp curves.cpp fairness.cpp precision_recall.cpp ranking.cpp)
