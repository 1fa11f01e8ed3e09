firesteel_program(fashion_mnist fashion_mnist/data.cpp fashion_mnist/flags.cpp
  fashion_mnist/logging.cpp fashion_mnist/main.cpp)
target_link_libraries(fashion_mnist PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ZLIB::ZLIB)

add_custom_target(examples DEPENDS fashion_mnist)
