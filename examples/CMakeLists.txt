firesteel_program(fashion_mnist fashion_mnist/data.cpp fashion_mnist/flags.cpp
  fashion_mnist/logging.cpp fashion_mnist/main.cpp)
target_link_libraries(fashion_mnist PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ZLIB::ZLIB)

add_library(example_support OBJECT fashion_mnist/data.cpp support/program.cpp)
firesteel_defaults(example_support)
target_compile_options(example_support PRIVATE -fPIE)
target_precompile_headers(example_support REUSE_FROM firesteel_program_pch)
target_link_libraries(example_support
  PUBLIC firesteel::firesteel nlohmann_json::nlohmann_json ZLIB::ZLIB PRIVATE CLI11::CLI11)

set(examples cart_pole fine_tune_gpt2 gan heat_equation transfer_learning)
foreach(example IN LISTS examples)
  firesteel_program(${example} ${example}/main.cpp)
  target_link_libraries(${example} PRIVATE example_support)
endforeach()
target_compile_definitions(fine_tune_gpt2 PRIVATE DEFAULT_TEXT="${PROJECT_SOURCE_DIR}/LICENSE")

add_custom_target(examples DEPENDS fashion_mnist ${examples})
