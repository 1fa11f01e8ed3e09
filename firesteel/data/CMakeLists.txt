firesteel_sources(
  HEADERS auto_dataloader.h buckets.h collate.h data_loader.h dataset.h for_each_tensor.h
    image_folder.h passes.h prefetch.h random.h replay_buffer.h sampler.h tensor_loader.h
    transforms.h utilities.h
  SOURCES auto_dataloader.cpp buckets.cpp collate.cpp dataset.cpp image_folder.cpp passes.cpp
    prefetch.cpp random.cpp replay_buffer.cpp sampler.cpp tensor_loader.cpp transforms.cpp
    utilities.cpp)

add_subdirectory(text)
