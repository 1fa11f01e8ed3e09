firesteel_sources(
  HEADERS chat.h text_dataset.h text_loader.h text_options.h
  SOURCES boundaries.cpp chat.cpp chat_encoder.cpp class_labels.cpp record_parts.cpp
    sample_encoder.cpp text_batch.cpp text_dataset.cpp text_loader.cpp)
