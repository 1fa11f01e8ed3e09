// Products of matrices and vectors.

#include <algorithm>
#include <set>

#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"

namespace firesteel::detail::onnx::math {
namespace {

constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

// Operators have many names for their two factors, which are their last two tensors.
std::pair<Wire, Wire> two_factors(const OpCall& call) {
  Wires found;
  for (const char* name : {"self", "x", "mat", "mat1", "batch1", "vec1", "other", "y", "mat2",
                           "batch2", "vec", "vec2", "tensor"}) {
    if (call.has(name)) found.push_back(call.tensor(name, native(call.result_dtype())));
  }
  return {found.end()[-2], found.back()};
}

Wire product(const OpCall& call) {
  const auto [a, b] = two_factors(call);
  if (call.name() == "outer" || call.name() == "ger" || call.name() == "addr")
    return unsqueeze(a, {1}) * b;
  if (call.name() != "addbmm") return op("MatMul", {a, b}).with_rank(call.result_rank());
  return cast(sum(op("MatMul", {a, b}).with_rank(3), {{0}}), a.dtype());
}

// beta * self + alpha * product. With a beta of 0, not even NaN in `self` counts.
Wire scaled_sum(const OpCall& call) {
  const auto [a, b] = two_factors(call);
  const Wire self = cast(call.self(), a.dtype());
  const bool is_fixed = call.is_fixed("alpha") && call.is_fixed("beta");
  if (call.name() == "addmm" && a.is_floating() && is_fixed) {
    return op("Gemm", {a, b, call.real("beta") == 0 ? Wire() : self},
              {{"alpha", call.real("alpha")}, {"beta", call.real("beta")}});
  }
  const Wire beta = call.tensor("beta", a.dtype());
  const Wire scaled = product(call) * call.tensor("alpha", a.dtype());
  if (!beta.number()) return scaled + where(equal(beta, 0), 0, self * beta);
  return call.real("beta") == 0 ? scaled : scaled + self * beta;
}

// `terms` has a letter for each dim of each operand.
Wire contract(Wires operands, std::vector<std::string> terms, const std::string& result) {
  // ONNX's Einsum does not broadcast, so a size of 1 that meets a larger one is dropped.
  std::set<char> larger;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (int64_t dim = 0; dim < operands[i].rank(); ++dim) {
      if (operands[i].size(dim) != 1) larger.insert(terms[i][dim]);
    }
  }
  std::string equation;
  for (size_t i = 0; i < operands.size(); ++i) {
    Ints dropped;
    if (i > 0) equation += ',';
    for (int64_t dim = 0; dim < operands[i].rank(); ++dim) {
      if (operands[i].size(dim) == 1 && larger.contains(terms[i][dim])) {
        dropped.push_back(dim);
      } else {
        equation += terms[i][dim];
      }
    }
    operands[i] = squeeze(operands[i], dropped);
  }
  return op_results("Einsum", operands, 1, {{"equation", equation + "->" + result}})[0];
}

// The first `count` letters that are not in `used`.
std::string fresh_letters(size_t count, std::string_view used = "") {
  std::string letters(kLetters);
  std::erase_if(letters, [&](char letter) { return used.find(letter) != std::string_view::npos; });
  if (letters.size() < count) refuse("it has more dims than ONNX's Einsum has letters");
  return letters.substr(0, count);
}

// ONNX wants each ellipsis to stand for as many dims as the others, so they are written out.
Wire einsum(const OpCall& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  if (equation.find("->") == std::string::npos) {
    std::string once;
    for (const char letter : std::set(kLetters.begin(), kLetters.end())) {
      if (std::ranges::count(equation, letter) == 1) once += letter;
    }
    equation += "->..." + once;
  }
  std::vector<std::string> terms(1);
  for (const char sign : equation) {
    if (sign == ',' || sign == '>') {
      terms.emplace_back();
    } else if (sign != '-') {
      terms.back() += sign;
    }
  }
  Wires operands = call.tensors("tensors");
  for (size_t i = 0; i < terms.size(); ++i) {
    const size_t dots = terms[i].find("...");
    if (dots == std::string::npos) continue;
    const int64_t rank = i < operands.size() ? operands[i].rank() : call.result_rank();
    std::string letters = fresh_letters(rank + 3 - terms[i].size(), equation);
    std::ranges::reverse(letters);
    terms[i].replace(dots, 3, letters);
  }
  for (Wire& operand : operands) operand = cast(operand, native(call.result_dtype()));
  return contract(operands, terms, terms.back());
}

Wire tensor_dot(const Wire& a, const Wire& b, const Ints& dims_a, const Ints& dims_b) {
  const std::string first = fresh_letters(a.rank());
  std::string second = fresh_letters(b.rank(), first);
  if (dims_a.empty() || first.empty() || second.empty()) return with_trailing_ones(a, b.rank()) * b;
  for (size_t i = 0; i < dims_a.size(); ++i) second[b.axis(dims_b[i])] = first[a.axis(dims_a[i])];
  const std::string both = first + second;
  std::string result = both;
  std::erase_if(result, [&](char letter) { return std::ranges::count(both, letter) > 1; });
  return contract({a, b}, {first, second}, result);
}

Wire cross(const OpCall& call) {
  const auto [a, b] = two_factors(call);
  const auto may_be_three = [](int64_t size) { return size == 3 || size == kDynamic; };
  const int64_t first = std::ranges::find_if(a.sizes(), may_be_three) - a.sizes().begin();
  if (!call.has("dim") && a.size(first) == kDynamic)
    refuse("with no dim it takes the first of size 3, which a dynamic one can be; give it a dim");
  const int64_t dim = call.has("dim") ? call.dim() : first;
  const Wire next = integers({1, 2, 0});
  const Wire last = integers({2, 0, 1});
  return take(a, dim, next) * take(b, dim, last) - take(a, dim, last) * take(b, dim, next);
}

Wire distances(const OpCall& call) {
  const Wire a = operand(call, "x1");
  const Wire b = operand(call, "x2");
  const double order = call.has("p") ? call.real("p") : 2;
  constexpr int64_t kNeverByProduct = 2;
  if (order != 2 || call.ints("compute_mode") == Ints{kNeverByProduct})
    return norm(unsqueeze(a, {-2}) - unsqueeze(b, {-3}), {{-1}}, order);
  // A product needs no memory for all differences. In float32 it would lose the small distances.
  const Wire rows = cast(a, at::kDouble);
  const Wire columns = transpose(cast(b, at::kDouble), -1, -2);
  const Wire squares = sum(rows * rows, {{-1}, true}) + sum(columns * columns, {{-2}, true});
  return sqrt(maximum(squares - 2 * op("MatMul", {rows, columns}), 0));
}

}  // namespace

void add_product_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("matmul linalg_matmul mm bmm mv dot vdot outer ger", product);
  rules.add("addmm addmv addr addbmm baddbmm", scaled_sum);
  rules.add("einsum", einsum);
  rules.add("tensordot", [](Call call) {
    const auto [a, b] = two_factors(call);
    return tensor_dot(a, b, call.ints("dims_self"), call.ints("dims_other"));
  });
  rules.add("inner", [](Call call) {
    const auto [a, b] = two_factors(call);
    return tensor_dot(a, b, {-1}, {-1});
  });
  rules.add("linalg_vecdot", [](Call call) {
    const Wire products = operand(call, "x") * operand(call, "y");
    return sum(products, {products.rank() == 0 ? Ints() : call.ints("dim")});
  });
  rules.add("cross linalg_cross", cross);
  rules.add("cdist _cdist_forward _euclidean_dist", distances);
  rules.add("trace", [](Call call) {
    const Wire x = call.self();
    const Wire places = iota(minimum(size_of(x, 0), size_of(x, 1))) * (size_of(x, 1) + 1);
    return sum(take(flatten(x), 0, places), {{0}});
  });
}

}  // namespace firesteel::detail::onnx::math
