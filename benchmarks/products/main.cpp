// bench_products: the GFLOP/s of five libraries on the products of the workloads' linear layers, on
// one and two threads. `./run bench products` builds and runs it.

#include <dlfcn.h>
#include <firesteel/firesteel.h>
#include <libxsmm.h>
#include <torch/torch.h>

#include <chrono>
#include <dnnl.hpp>
#include <iostream>

extern "C" void cblas_sgemm(int, int, int, int, int, int, float, const void*, int, const void*, int,
                            float, void*, int);

namespace {

using torch::Tensor;

/// Returns `a b`. Each is contiguous, or the transpose of what is.
using Multiplier = std::function<Tensor()>;

// It alone is dispatched and allocates its result, as in a step that is not captured.
Multiplier with_firesteel(const Tensor& a, const Tensor& b) {
  return [=] { return at::mm(a, b); };
}

int64_t leading_stride(const Tensor& x) { return x.stride(x.is_contiguous() ? 0 : 1); }

Multiplier with_mkl(const Tensor& a, const Tensor& b, const Tensor& out) {
  constexpr int kRowMajor = 101;
  const auto form = [](const Tensor& x) { return x.is_contiguous() ? 111 : 112; };
  return [=] {
    cblas_sgemm(kRowMajor, form(a), form(b), a.size(0), b.size(1), a.size(1), 1, a.data_ptr(),
                leading_stride(a), b.data_ptr(), leading_stride(b), 0, out.data_ptr(), b.size(1));
    return out;
  };
}

Multiplier with_onednn_sgemm(const Tensor& a, const Tensor& b, const Tensor& out) {
  return [=] {
    dnnl::sgemm(a.is_contiguous() ? 'N' : 'T', b.is_contiguous() ? 'N' : 'T', a.size(0), b.size(1),
                a.size(1), 1, a.data_ptr<float>(), leading_stride(a), b.data_ptr<float>(),
                leading_stride(b), 0, out.data_ptr<float>(), b.size(1));
    return out;
  };
}

Multiplier with_onednn_matmul(const Tensor& a, const Tensor& b, const Tensor& out) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto memory_of = [&](const Tensor& x) {
    return dnnl::memory({x.sizes().vec(), dnnl::memory::data_type::f32, x.strides().vec()}, engine,
                        x.data_ptr());
  };
  const std::unordered_map<int, dnnl::memory> memories{{DNNL_ARG_SRC, memory_of(a)},
                                                       {DNNL_ARG_WEIGHTS, memory_of(b)},
                                                       {DNNL_ARG_DST, memory_of(out)}};
  const auto layout = [&](int argument) { return memories.at(argument).get_desc(); };
  const dnnl::matmul product(dnnl::matmul::primitive_desc(
      engine, layout(DNNL_ARG_SRC), layout(DNNL_ARG_WEIGHTS), layout(DNNL_ARG_DST)));
  return [=, stream = dnnl::stream(engine)] {
    product.execute(stream, memories);
    return out;
  };
}

// libxsmm has kernels for one thread and small blocks, and leaves the rest to its caller. Here each
// thread packs blocks of b, and multiplies its rows of a by them. Its matrices are column-major.
class BlockedXsmm {
 public:
  BlockedXsmm(const Tensor& a, const Tensor& b, Tensor out)
      : out_(std::move(out)), shares_(torch::get_num_threads()) {
    const auto threads = static_cast<int>(shares_.size());
    const int rows = a.size(0);
    const int columns = b.size(1);
    const int depth = a.size(1);
    const bool splits_columns = columns % (threads * kWidth) == 0 && columns >= rows;
    const int height = splits_columns ? rows : rows / threads;
    const int breadth = splits_columns ? columns / threads : columns;
    for (int thread = 0; thread < threads; ++thread) {
      const int row = splits_columns ? 0 : thread * height;
      const int first = splits_columns ? thread * breadth : 0;
      for (int k = 0; k < depth; k += kDepth) {
        for (int column = first; column < first + breadth; column += kWidth) {
          add_block(thread, a.narrow(0, row, height).slice(1, k, k + kDepth),
                    b.slice(0, k, k + kDepth).slice(1, column, column + kWidth),
                    out_.data_ptr<float>() + row * columns + column, k > 0);
        }
      }
    }
  }

  Tensor operator()() {
    // The OpenMP runtime that LibTorch has loaded.
    static const auto parallel = reinterpret_cast<void (*)(void (*)(void*), void*, int, int)>(
        dlsym(RTLD_DEFAULT, "GOMP_parallel"));
    parallel(run_share, this, static_cast<int>(shares_.size()), 0);
    return out_;
  }

 private:
  static constexpr int kWidth = 64;
  static constexpr int kDepth = 256;

  struct Block {
    Tensor b;
    const float* a;
    float* out;
    libxsmm_smmfunction multiply;
  };

  void add_block(int thread, const Tensor& a, const Tensor& b, float* out, bool adds) {
    const bool turns_a = a.stride(1) != 1;
    const int width = b.size(1);
    const int a_stride = a.stride(turns_a);
    const int out_stride = out_.size(1);
    const int flags = turns_a ? LIBXSMM_GEMM_FLAG_TRANS_B : 0;
    const int prefetch = LIBXSMM_GEMM_PREFETCH_NONE;
    const float beta = adds ? 1 : 0;
    const auto multiply = libxsmm_smmdispatch(width, a.size(0), b.size(0), &width, &a_stride,
                                              &out_stride, nullptr, &beta, &flags, &prefetch);
    TORCH_CHECK(multiply, "libxsmm has no kernel for this processor");
    shares_[thread].push_back({b, a.data_ptr<float>(), out, multiply});
  }

  static void run_share(void* context) {
    const auto& self = *static_cast<BlockedXsmm*>(context);
    const int thread = thread_number();
    float* packed = self.packed_.data_ptr<float>() + thread * self.packed_.stride(0);
    for (const auto& [b, a, out, multiply] : self.shares_[thread]) {
      const int width = b.size(1);
      if (b.stride(1) == 1) {
        libxsmm_matcopy(packed, b.data_ptr(), sizeof(float), width, b.size(0), b.stride(0), width);
      } else {
        libxsmm_otrans(packed, b.data_ptr(), sizeof(float), b.size(0), width, b.stride(1), width);
      }
      multiply(packed, a, out);
    }
  }

  static inline const auto thread_number =
      reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_thread_num"));

  Tensor out_;
  std::vector<std::vector<Block>> shares_;
  Tensor packed_ = torch::empty({torch::get_num_threads(), kDepth, kWidth});
};

double seconds_each(const Multiplier& multiply, int64_t calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) multiply();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

// The libraries take turns, and each one's median is printed.
void print_rates(const Tensor& a, const Tensor& b) {
  constexpr int kTurns = 7;
  const Tensor out = torch::empty({a.size(0), b.size(1)});
  const Tensor expected = at::mm(a.to(at::kDouble), b.to(at::kDouble)).to(at::kFloat);
  const std::vector<Multiplier> libraries{with_firesteel(a, b), with_mkl(a, b, out),
                                          with_onednn_sgemm(a, b, out),
                                          with_onednn_matmul(a, b, out), BlockedXsmm(a, b, out)};
  for (const Multiplier& multiply : libraries) {
    out.zero_();
    TORCH_CHECK(multiply().allclose(expected, 1e-3, 1e-3), "a library's product is wrong");
  }
  const int64_t operations = 2 * out.numel() * a.size(1);
  std::vector<std::vector<double>> turns(libraries.size());
  for (int turn = 0; turn < kTurns; ++turn) {
    for (size_t i = 0; i < libraries.size(); ++i) {
      libraries[i]();
      turns[i].push_back(seconds_each(libraries[i], 1 + 100'000'000 / operations));
    }
  }
  for (std::vector<double>& seconds : turns) {
    std::ranges::sort(seconds);
    std::cout << ' ' << std::lround(operations / seconds[kTurns / 2] / 1e9) << " |";
  }
}

void print_row(const std::string& name, const Tensor& a, const Tensor& b) {
  std::cout << "| " << name << " | " << a.size(0) << 'x' << b.size(1) << 'x' << a.size(1) << " |";
  for (const int threads : {1, 2}) {
    torch::set_num_threads(threads);
    print_rates(a, b);
  }
  std::cout << '\n' << std::flush;
}

void print_table() {
  struct Layer {
    std::string workload;
    int64_t batch, inputs, outputs;
  };
  const std::string names = " Firesteel | MKL | oneDNN sgemm | oneDNN matmul | libxsmm |";
  std::cout << "| GFLOP/s | Rows, columns, depth | 1 thread:" << names << " 2 threads:" << names
            << "\n|---|---|---|---|---|---|---|---|---|---|---|---|\n";
  for (const auto& [workload, batch, inputs, outputs] :
       {Layer{"ppo", 64, 64, 64}, Layer{"recurrent", 32, 128, 512}, Layer{"mlp", 64, 784, 256},
        Layer{"mobile", 8192, 24, 96}, Layer{"penalty", 512, 256, 256},
        Layer{"gpt", 1024, 128, 512}, Layer{"gpt", 1024, 512, 128}, Layer{"llama", 512, 192, 192},
        Layer{"llama", 512, 192, 512}, Layer{"llama", 512, 192, 2048}}) {
    const Tensor x = torch::randn({batch, inputs});
    const Tensor weight = torch::randn({outputs, inputs});
    const Tensor gradient = torch::randn({batch, outputs});
    print_row("`" + workload + "`, forward", x, weight.t());
    print_row("the input's gradient", gradient, weight);
    print_row("the weight's gradient", gradient.t(), x);
  }
}

}  // namespace

int main() {
  // Firesteel's kernels are taken inside a trainer's step.
  const Tensor weight = torch::zeros(1, torch::requires_grad());
  const auto model = [&](const Tensor& x) {
    print_table();
    return x * weight;
  };
  firesteel::create_supervised_trainer(model, firesteel::AdamW(std::vector{weight}),
                                       torch::nn::MSELoss())
      .run(std::vector<torch::data::Example<>>{{torch::ones(1), torch::ones(1)}});
}
