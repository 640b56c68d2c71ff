#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

Var matmul_of(Call& call, std::string_view a, std::string_view b) { return matmul(call.floats(a), call.floats(b)); }

/// beta * self + alpha * product
Var accumulate(Call& call, Var product) {
  const Var addend = to_float(call.self());
  const double beta = call.real("beta", 1);
  product = product * call.real("alpha", 1);
  return beta == 0 ? product : product + addend * beta;
}

Results linear_layer(Call& call) {
  const Var weights = call.tensor("weight");
  const std::optional<Var> bias = call.maybe_tensor("bias");
  if (weights.rank() == 2 && (!bias || bias->shape() == Shape{weights.size(0)}))
    return linear(call.self(), weights, bias);
  const Var result = matmul(call.self(), swap_axes(weights, 0, -1));
  return bias ? result + *bias : result;
}

/// An operand of einsum: a tensor with a letter for each axis.
struct EinsumTerm {
  Var x;
  std::string letters;

  int64_t axis_of(char letter) const { return static_cast<int64_t>(letters.find(letter)); }
  bool has(char letter) const { return letters.find(letter) != std::string::npos; }

  Shape sizes(const std::string& some) const {
    Shape shape;
    for (const char letter : some) shape.push_back(x.size(axis_of(letter)));
    return shape;
  }

  Var ordered(const std::string& order) const {
    Ints axes;
    for (const char letter : order) axes.push_back(axis_of(letter));
    return transpose(x, axes);
  }
};

/// Takes the diagonal along repeated letters, and sums over the letters that no later step needs.
EinsumTerm reduce_term(EinsumTerm term, const std::string& needed) {
  for (const char letter : std::string(term.letters)) {
    while (term.has(letter) && term.letters.find(letter) != term.letters.rfind(letter)) {
      const size_t last = term.letters.rfind(letter);
      term.x = diagonal(term.x, 0, term.axis_of(letter), static_cast<int64_t>(last));
      term.letters.erase(last, 1).erase(term.axis_of(letter), 1).push_back(letter);
    }
    if (!term.has(letter) || needed.find(letter) != std::string::npos) continue;
    term.x = squeeze(reduce(Reduce::Kind::Sum, term.x, {term.axis_of(letter)}), term.axis_of(letter));
    term.letters.erase(term.axis_of(letter), 1);
  }
  return term;
}

EinsumTerm contract(EinsumTerm a, EinsumTerm b, const std::string& needed) {
  a = reduce_term(a, needed + b.letters);
  b = reduce_term(b, needed + a.letters);
  std::string batch;
  std::string inner;
  std::string rows;
  std::string columns;
  for (const char letter : a.letters) {
    if (!b.has(letter)) {
      rows += letter;
      continue;
    }
    (needed.find(letter) != std::string::npos ? batch : inner) += letter;
    const int64_t size = std::max(a.x.size(a.axis_of(letter)), b.x.size(b.axis_of(letter)));
    for (EinsumTerm* term : {&a, &b})
      term->x = broadcast_to(term->x, with_item(term->x.shape(), term->axis_of(letter), size));
  }
  for (const char letter : b.letters) {
    if (!a.has(letter)) columns += letter;
  }
  const auto as_matrices = [&](const EinsumTerm& term, const std::string& first, const std::string& second) {
    const Shape matrix = {element_count(term.sizes(first)), element_count(term.sizes(second))};
    return reshape(term.ordered(batch + first + second),
                   batch.empty() ? matrix : joined({element_count(term.sizes(batch))}, matrix));
  };
  const Var left = as_matrices(a, rows, inner);
  const Var right = as_matrices(b, inner, columns);
  const Var result = inner.empty() ? left * right : matmul(left, right);
  return {reshape(result, joined(a.sizes(batch + rows), b.sizes(columns))), batch + rows + columns};
}

/// Replaces an ellipsis by one digit for each of its axes. The digits count from the end, so that the axes broadcast.
std::string expand_ellipsis(std::string letters, int64_t axes) {
  constexpr std::string_view kDigits = "9876543210";
  const size_t at = letters.find("...");
  if (at == std::string::npos) return letters;
  if (axes < 0 || axes > std::ssize(kDigits)) fail("its equation does not fit its operands");
  return letters.replace(at, 3, kDigits.substr(kDigits.size() - axes));
}

Var einsum(std::string equation, const Vars& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<std::string> inputs = split(equation.substr(0, arrow), ',');
  if (inputs.size() != operands.size()) fail("its equation does not fit its operands");
  std::vector<EinsumTerm> terms;
  std::string all;
  int64_t hidden = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t axes = operands[i].rank() - (std::ssize(inputs[i]) - 3);
    terms.push_back({to_float(operands[i]), expand_ellipsis(inputs[i], axes)});
    if (std::ssize(terms.back().letters) != operands[i].rank()) fail("its equation does not fit its operands");
    if (inputs[i].find("...") != std::string::npos) hidden = std::max(hidden, axes);
    all += terms.back().letters;
  }
  std::string output = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) output += letter;
  }
  output = expand_ellipsis(output, hidden);

  EinsumTerm result = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].letters;
    result = contract(result, terms[i], needed);
  }
  return reduce_term(result, output).ordered(output);
}

Results tensordot(Call& call) {
  EinsumTerm a = {to_float(call.self()), ""};
  EinsumTerm b = {call.floats("other"), ""};
  char next = 'A';
  for (EinsumTerm* term : {&a, &b}) {
    while (std::ssize(term->letters) < term->x.rank()) term->letters += next++;
  }
  std::string kept = a.letters + b.letters;
  const Ints a_axes = call.integers("dims_self");
  const Ints b_axes = call.integers("dims_other");
  for (size_t i = 0; i < a_axes.size(); ++i) {
    char& letter = b.letters.at(resolve_axis(b_axes.at(i), b.x.rank()));
    std::erase(kept, letter);
    letter = a.letters.at(resolve_axis(a_axes[i], a.x.rank()));
    std::erase(kept, letter);
  }
  return contract(a, b, kept).ordered(kept);
}

Results bilinear(Call& call) {
  const Var result =
      einsum("...i,oij,...j->...o", {call.tensor("input1"), call.tensor("weight"), call.tensor("input2")});
  return call.has("bias") ? result + call.tensor("bias") : result;
}

Results cross(Call& call) {
  const Shape& shape = call.self().shape();
  const int64_t axis = call.axis("dim", call.name() == "cross" ? std::ranges::find(shape, 3) - shape.begin() : -1);
  const auto rolled = [&](std::string_view name, const Ints& order) {
    return gather(call.tensor(name), axis, indices_of(call.builder(), order));
  };
  return rolled("self", {1, 2, 0}) * rolled("other", {2, 0, 1}) -
         rolled("self", {2, 0, 1}) * rolled("other", {1, 2, 0});
}

Var sum_over(Var x, int64_t axis) { return squeeze(reduce(Reduce::Kind::Sum, x, {axis}), axis); }

Results inner(Call& call) {
  const Var a = call.floats("self");
  const Var b = call.floats("other");
  if (a.rank() == 0 || b.rank() == 0) return a * b;
  const Shape shape = joined(sub_list(a.shape(), 0, a.rank() - 1), sub_list(b.shape(), 0, b.rank() - 1));
  return reshape(linear(a, reshape(b, {-1, b.size(-1)}), std::nullopt), shape);
}

Results kronecker(Call& call) {
  const Var a = with_rank(call.self(), call.tensor("other").rank());
  const Var b = with_rank(call.tensor("other"), a.rank());
  Shape outer;
  Shape inner;
  Shape shape;
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    outer = joined(outer, {a.size(axis), 1});
    inner = joined(inner, {1, b.size(axis)});
    shape.push_back(a.size(axis) * b.size(axis));
  }
  return reshape(combine(kMul, reshape(a, outer), reshape(b, inner)), shape);
}

Var distances(Var differences, double order) { return squeeze(vector_norm(differences, order, {-1}), -1); }

Results cdist(Call& call) {
  const Var a = call.tensor("x1");
  const Var b = call.tensor("x2");
  const double order = call.real("p", 2);
  // This is PyTorch's rule for when to use a matmul, which is faster but loses precision through cancellation.
  constexpr int64_t kFewRows = 25;
  const int64_t mode = call.integer("compute_mode", 0);
  const bool by_product = mode == 1 || (mode == 0 && std::max(a.size(-2), b.size(-2)) > kFewRows);
  if (order != 2 || !by_product) return distances(unsqueeze(a, -2) - unsqueeze(b, -3), order);
  const auto squares = [](Var x) { return reduce(Reduce::Kind::Sum, x * x, {-1}); };
  return sqrt(relu(squares(a) + swap_axes(squares(b), -1, -2) - matmul(a, swap_axes(b, -1, -2)) * 2));
}

Results pdist(Call& call) {
  const Var x = call.self();
  Ints first;
  Ints second;
  for (int64_t row = 0; row < x.size(0); ++row) {
    first.insert(first.end(), x.size(0) - row - 1, row);
    second = joined(second, sequence(row + 1, x.size(0)));
  }
  const auto rows = [&](const Ints& which) { return gather(x, 0, indices_of(call.builder(), which)); };
  return distances(rows(first) - rows(second), call.real("p", 2));
}

Results pairwise_distance(Call& call) {
  const Var result = distances(call.tensor("x1") - call.tensor("x2") + call.real("eps", 1e-6), call.real("p", 2));
  return call.flag("keepdim") ? unsqueeze(result, -1) : result;
}

Results cosine_similarity(Call& call) {
  const Shape shape = broadcast(call.tensor("x1").shape(), call.tensor("x2").shape());
  const int64_t axis = call.integer("dim", 1);
  const auto unit = [&](std::string_view name) {
    const Var x = broadcast_to(call.floats(name), shape);
    return x / clamp(vector_norm(x, 2, {axis}), call.real("eps", 1e-8), kInfinity);
  };
  return sum_over(unit("x1") * unit("x2"), axis);
}

}  // namespace

Operators product_operators() {
  return {
      {"linear", linear_layer},
      {"matmul linalg_matmul vdot", [](Call& call) { return matmul_of(call, "self", "other"); }},
      {"mm bmm _int_mm", [](Call& call) { return matmul_of(call, "self", "mat2"); }},
      {"mv", [](Call& call) { return matmul_of(call, "self", "vec"); }},
      {"dot", [](Call& call) { return matmul_of(call, "self", "tensor"); }},
      {"addmm", [](Call& call) { return accumulate(call, matmul_of(call, "mat1", "mat2")); }},
      {"addmv", [](Call& call) { return accumulate(call, matmul_of(call, "mat", "vec")); }},
      {"baddbmm", [](Call& call) { return accumulate(call, matmul_of(call, "batch1", "batch2")); }},
      {"addbmm",
       [](Call& call) {
         return accumulate(call, einsum("bij,bjk->ik", {call.tensor("batch1"), call.tensor("batch2")}));
       }},
      {"outer ger", [](Call& call) { return combine(kMul, unsqueeze(call.self(), 1), call.tensor("vec2")); }},
      {"einsum",
       [](Call& call) {
         call.ignore({"path"});
         return einsum(call.text("equation"), call.tensors("tensors"));
       }},
      {"tensordot", tensordot},
      {"bilinear", bilinear},
      {"cross linalg_cross", cross},
      {"kron", kronecker},
      {"inner", inner},
      {"linalg_vecdot",
       [](Call& call) { return sum_over(call.tensor("x") * call.tensor("y"), call.integer("dim", -1)); }},
      {"addr", [](Call& call) { return accumulate(call, unsqueeze(call.floats("vec1"), 1) * call.floats("vec2")); }},
      {"dist",
       [](Call& call) { return distances(reshape(call.self() - call.floats("other"), {-1}), call.real("p", 2)); }},
      {"cdist _cdist_forward", cdist},
      {"pdist _pdist_forward", pdist},
      {"pairwise_distance", pairwise_distance},
      {"cosine_similarity", cosine_similarity},
  };
}

}  // namespace hexcast::aten
