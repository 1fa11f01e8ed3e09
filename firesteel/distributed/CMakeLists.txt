firesteel_sources(
  HEADERS batch_weight.h collectives.h launch.h one_rank.h ranks.h
  SOURCES agreement.cpp channel.cpp collectives.cpp hosts.cpp launch.cpp one_rank.cpp
    process_role.cpp ranks.cpp step_context.cpp watchdog.cpp world.cpp)

add_subdirectory(startup)
add_subdirectory(transport)
