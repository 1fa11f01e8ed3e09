firesteel_sources(
  SOURCES call_facts.cpp call_trace.cpp index_check.cpp kept_weights.cpp model_tracer.cpp
    tensor_ledger.cpp trace_difference.cpp value_reads.cpp)
