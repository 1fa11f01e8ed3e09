firesteel_sources(
  SOURCES batch_axes.cpp dry_run.cpp far_sizes.cpp
    fit_real.cpp fit_whole.cpp generalize.cpp graph_proof.cpp graph_run.cpp number_writer.cpp
    probe_inputs.cpp probe_set.cpp size_search.cpp size_sweep.cpp size_terms.cpp)
