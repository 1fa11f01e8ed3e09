firesteel_sources(SOURCES xla_activity.cpp)
