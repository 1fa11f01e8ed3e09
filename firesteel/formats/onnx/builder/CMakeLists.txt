firesteel_sources(
  SOURCES arithmetic.cpp layout.cpp op_call.cpp result_types.cpp rule_table.cpp wire.cpp)
