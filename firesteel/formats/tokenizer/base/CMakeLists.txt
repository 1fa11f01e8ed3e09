firesteel_sources(SOURCES dialect.cpp pattern.cpp section.cpp trie.cpp unicode.cpp)

target_link_libraries(firesteel PRIVATE firesteel_pcre2 firesteel_utf8proc)
