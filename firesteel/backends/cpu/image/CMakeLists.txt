firesteel_sources(SOURCES rules_image.cpp tuned_pooling.cpp)
