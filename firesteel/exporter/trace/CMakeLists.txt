firesteel_sources(
  SOURCES call_facts.cpp call_outline.cpp call_trace.cpp index_check.cpp kept_weights.cpp memory_lock.cpp
    model_tracer.cpp
    tensor_ledger.cpp trace_difference.cpp value_reads.cpp)
