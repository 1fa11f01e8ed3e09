firesteel_sources(
  SOURCES datum.cpp filters.cpp lexer.cpp methods.cpp operators.cpp parser.cpp printing.cpp
    template.cpp)
