firesteel_sources(
  HEADERS common_handlers.h)
