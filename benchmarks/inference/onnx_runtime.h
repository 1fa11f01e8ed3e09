#pragma once

// ONNX Runtime through its C API, so that none of Python's time counts against it. Its wheel has
// the library and no header, so the functions are called by their places in `OrtApi`, which never
// change.

#include <dlfcn.h>
#include <torch/types.h>

#include <filesystem>

/// A model with one input, "input", that writes "output_0" and so on into tensors of the caller's.
/// The benchmark is short, so nothing of ONNX Runtime's but the session is ever released.
class OnnxSession {
 public:
  OnnxSession(const std::string& library, const std::filesystem::path& model, int threads,
              const torch::Tensor& input, const std::vector<torch::Tensor>& outputs)
      : api_(load_api(library)) {
    constexpr int kOnlyErrors = 3;
    constexpr int kAllOptimizations = 99;
    void* environment = nullptr;
    void* options = nullptr;
    call(create_env, kOnlyErrors, "bench", &environment);
    call(create_session_options, &options);
    call(set_optimization_level, options, kAllOptimizations);
    call(set_intra_op_threads, options, threads);
    call(create_session, environment, model.c_str(), options, &session_);
    input_ = value_over(input);
    for (const torch::Tensor& output : outputs) {
      names_.push_back("output_" + std::to_string(outputs_.size()));
      outputs_.push_back(value_over(output));
    }
    for (const std::string& name : names_) name_pointers_.push_back(name.c_str());
  }
  ~OnnxSession() { reinterpret_cast<void (*)(void*)>(api_[release_session])(session_); }
  OnnxSession(const OnnxSession&) = delete;
  OnnxSession& operator=(const OnnxSession&) = delete;

  void run() {
    const char* const name = "input";
    call(run_session, session_, static_cast<void*>(nullptr), &name, &input_, size_t{1},
         name_pointers_.data(), outputs_.size(), outputs_.data());
  }

 private:
  enum Place : uint8_t {
    get_error_message = 2,
    create_env = 3,
    create_session = 7,
    run_session = 9,
    create_session_options = 10,
    set_optimization_level = 23,
    set_intra_op_threads = 24,
    create_tensor_with_data = 49,
    create_cpu_memory_info = 69,
    release_session = 95,
  };

  static void* const* load_api(const std::string& library) {
    setenv("ORT_DISABLE_TELEMETRY", "1", /*replace=*/1);
    void* const loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    TORCH_CHECK(loaded != nullptr, dlerror());
    using GetApi = void* const* (*)(uint32_t version);
    const auto get_base = reinterpret_cast<const GetApi* (*)()>(dlsym(loaded, "OrtGetApiBase"));
    TORCH_CHECK(get_base != nullptr, library, " is not ONNX Runtime's library");
    return (*get_base())(1);
  }

  template <class... Arguments>
  void call(Place function, Arguments... arguments) const {
    void* const error = reinterpret_cast<void* (*)(Arguments...)>(api_[function])(arguments...);
    TORCH_CHECK(error == nullptr,
                reinterpret_cast<const char* (*)(void*)>(api_[get_error_message])(error));
  }

  void* value_over(const torch::Tensor& tensor) const {
    constexpr int kFloat32 = 1;
    void* on_cpu = nullptr;
    void* value = nullptr;
    call(create_cpu_memory_info, 0, 0, &on_cpu);
    call(create_tensor_with_data, on_cpu, tensor.data_ptr(), tensor.nbytes(), tensor.sizes().data(),
         tensor.sizes().size(), kFloat32, &value);
    return value;
  }

  void* const* api_;
  void* session_ = nullptr;
  void* input_ = nullptr;
  std::vector<void*> outputs_;
  std::vector<std::string> names_;
  std::vector<const char*> name_pointers_;
};
