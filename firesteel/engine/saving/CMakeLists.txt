firesteel_sources(
  SOURCES migration.cpp rank_shares.cpp)
