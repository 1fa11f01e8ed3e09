firesteel_sources(SOURCES math_rules.cpp)
