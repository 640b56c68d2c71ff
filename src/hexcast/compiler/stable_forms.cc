#include "hexcast/compiler/stable_forms.h"

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::is_plain_float;

constexpr int64_t kChunkSize = 32768;

/// Values and indices of an argmax, an argmin or a top-k along an axis.
Vars winners(const Node& node, Var x, int64_t axis) {
  if (const auto* op = node.as<TopK>())
    return x.builder().add_node(TopK{std::min(op->k, x.size(-1)), op->largest}, {x});
  const Reduce::Kind kind = node.as<ArgReduce>()->largest ? Reduce::Kind::Max : Reduce::Kind::Min;
  return {reduce(kind, x, {axis}), x.builder().add(node.op, {x})};
}

Vars winners_of_chunks(const Node& node, Var x, int64_t axis) {
  const int64_t size = x.size(axis);
  const int64_t chunk = divide_up(size, divide_up(size, kChunkSize));
  Vars values;
  Vars indices;
  for (int64_t begin = 0; begin < size; begin += chunk) {
    const Vars best = winners(node, narrow(x, axis, begin, std::min(chunk, size - begin)), axis);
    values.push_back(best[0]);
    indices.push_back(best[1] + static_cast<double>(begin));
  }
  const Var finalists = concat(values, axis);
  x.builder().set_encoding(finalists, x.encoding());
  const Vars best = winners(node, finalists, axis);
  return {best[0], x.builder().add(GatherElements{axis}, {concat(indices, axis), best[1]})};
}

Var hypotenuse(Var a, Var b) {
  const Var larger = apply(kMax, a, b);
  const Var ratio = apply(kMin, a, b) / clamp(larger, 0x1p-24, kInfinity);
  return larger * apply(kSqrt, ratio * ratio + 1);
}

/// The sum or the mean of the squares of `sizes * scale`. The scale is a power of two, so it costs no precision.
struct ScaledSquares {
  Var total;
  Var scale;
};

ScaledSquares reduce_squares(const Reduce& op, Var sizes) {
  const int64_t count = element_count(permuted(sizes.shape(), op.axes));
  // The scale brings the largest magnitude to within a factor of 16 below this aim.
  const double aim =
      op.kind == Reduce::Kind::Mean ? 64 : std::exp2(std::floor(std::log2(16384.0 / static_cast<double>(count)) / 2));
  const Var largest = reduce(Reduce::Kind::Max, sizes, op.axes);
  double tier = 0x1p12;
  Var scale = scalar_like(sizes, tier);
  while (aim / tier < kLargestHalf) {
    scale = where(apply(kGreater, largest, aim / tier), scalar_like(sizes, tier / 16), scale);
    tier /= 16;
  }
  const Var scaled = sizes * scale;
  return {reduce(op.kind, scaled * scaled, op.axes), scale};
}

Var root_of_scaled(const ScaledSquares& squares, double factor) {
  // Under the square root, the factor's rounding error counts only half.
  const double outside = std::exp2(std::round(std::log2(factor) / 2));
  return apply(kSqrt, squares.total * (factor / outside / outside)) * outside / apply(kAbs, squares.scale);
}

/// Computes the square root of `factor * x`, where x is a sum of squares and positive constants, without forming a
/// square that fp16 cannot hold.
std::optional<Var> root_of(Var x, double factor = 1, int depth = 6) {
  if (!is_plain_float(x.value().type) || depth == 0) return std::nullopt;
  if (x.scalar() > 0.0) return full(x.builder(), DType::F32, x.shape(), std::sqrt(factor * *x.scalar()));
  if (x.producer() == nullptr) return std::nullopt;
  const auto of_operand = [&](size_t index, double own) { return root_of(x.operand(index), own, depth - 1); };
  if (x.is_made_by(kMul) && x.operand(0) == x.operand(1)) return apply(kAbs, x.operand(0)) * std::sqrt(factor);
  if (x.is_made_by(kMul) && x.operand(0).scalar() > 0.0) return of_operand(1, factor * *x.operand(0).scalar());
  if (x.is_made_by(kMul) && x.operand(1).scalar() > 0.0) return of_operand(0, factor * *x.operand(1).scalar());
  if (x.is_made_by(kDiv) && x.operand(1).scalar() > 0.0) return of_operand(0, factor / *x.operand(1).scalar());

  // This matches a variance that has been scaled already.
  if (x.is_made_by(kDiv) && x.operand(0).is_made_by(kDiv) && x.operand(0).operand(1) == x.operand(1) &&
      x.operand(1).made_by<Where>() != nullptr)
    return root_of_scaled({x.operand(0).operand(0), x.operand(1)}, factor);
  if (const auto* op = x.made_by<Reduce>(); op != nullptr && op->flow() == Flow::Computes) {
    const std::optional<Var> sizes = of_operand(0, 1);
    return sizes ? std::optional(root_of_scaled(reduce_squares(*op, *sizes), factor)) : std::nullopt;
  }
  const auto* bounds = x.made_by<Clamp>();
  const bool is_bounded = bounds != nullptr && bounds->min >= 0;
  const std::optional<Var> first =
      is_bounded || x.is_made_by(kAdd) || passes::is_rearrangement(x) ? of_operand(0, factor) : std::nullopt;
  if (!first) return std::nullopt;
  if (is_bounded) return clamp(*first, std::sqrt(factor * bounds->min), std::sqrt(factor * bounds->max));
  if (!x.is_made_by(kAdd)) return x.builder().add(x.producer()->op, {*first});
  const std::optional<Var> second = of_operand(1, factor);
  return second ? std::optional(hypotenuse(*first, *second)) : std::nullopt;
}

/// A linear layer with these weights gives the cumulative sums of its rows.
Tensor triangle_of_ones(int64_t size) {
  std::vector<float> triangle(size * size);
  for (int64_t row = 0; row < size; ++row) std::fill_n(triangle.begin() + row * size, row + 1, 1.0F);
  return Tensor::of({size, size}, triangle);
}

Var by_rows(Var x, int64_t axis, const std::function<Var(Var)>& work) {
  const Var transposed = swap_axes(x, axis, -1);
  return swap_axes(reshape(work(reshape(transposed, {-1, transposed.size(-1)})), transposed.shape()), axis, -1);
}

/// Computes the cumulative sums along each row of a matrix.
Var cumsum_rows(Var rows) {
  constexpr int64_t kBlock = 256;
  const int64_t size = rows.size(1);
  if (size <= kBlock) return linear(rows, rows.builder().constant(triangle_of_ones(size)), std::nullopt);
  const int64_t blocks = divide_up(size, kBlock);
  const Var padded = pad(rows, {{0, 0}, {0, blocks * kBlock - size}});
  const Var within = reshape(cumsum_rows(reshape(padded, {-1, kBlock})), {-1, blocks, kBlock});
  const Var totals = reshape(narrow(within, 2, kBlock - 1, 1), {-1, blocks});
  const Var before = pad(cumsum_rows(narrow(totals, 1, 0, blocks - 1)), {{0, 1}, {0, 0}});
  return narrow(reshape(within + unsqueeze(before, 2), padded.shape()), 1, 0, size);
}

/// Scales a long sum down before its logarithm.
/// In a logsumexp over a vocabulary, the sum may overflow fp16 although no term exceeds 1.
Replacement log_of_long_sum(Var sum) {
  const auto* op = sum.made_by<Reduce>();
  if (op == nullptr || op->kind != Reduce::Kind::Sum) return {};
  const double shrinking = shrinking_for_sum(element_count(permuted(sum.operand(0).shape(), op->axes)));
  if (shrinking == 1) return {};
  return apply(kLog, reduce(op->kind, sum.operand(0) * shrinking, op->axes)) - std::log(shrinking);
}

Replacement stable_sum(const Node& node, const Vars& inputs, passes::Workarounds workarounds) {
  const Var x = inputs[0];
  if (const auto* op = node.as<CumSum>(); op != nullptr && workarounds.avoid(passes::Fault::kCumSum))
    return by_rows(x, op->axis, cumsum_rows);
  const auto* reduction = node.as<Reduce>();
  const bool is_mean = reduction != nullptr && reduction->kind == Reduce::Kind::Mean;
  const bool is_power = node.applies(kPow) && inputs[1].scalar();
  const bool shrinks = is_mean || is_power || node.applies(kSqrt) || node.applies(kRsqrt) || node.applies(kLog);
  const std::optional<Var> root = shrinks ? root_of(x) : std::nullopt;
  if (!root) return node.applies(kLog) ? log_of_long_sum(x) : Replacement();
  if (node.applies(kLog)) return apply(kLog, *root) * 2;
  if (is_power) return apply(kPow, *root, 2 * *inputs[1].scalar());
  if (!is_mean) return node.applies(kSqrt) ? *root : 1 / *root;
  const auto [mean, scale] = reduce_squares(*reduction, *root);
  return mean / scale / scale;
}

}  // namespace

double shrinking_for_sum(int64_t count) {
  constexpr double kMostOnes = 32768;
  double factor = 1;
  while (factor * static_cast<double>(count) > kMostOnes) factor /= 4;
  return factor;
}

Graph multiply_quantized_cumsums(const Graph& graph) {
  constexpr int64_t kLongest = 1024;
  const auto is_short_cumsum = [&](const Node& node) {
    const Type& type = graph.type(node.outputs[0]);
    return node.as<CumSum>() != nullptr && type.encoding && type.shape[node.as<CumSum>()->axis] <= kLongest;
  };
  if (std::ranges::none_of(graph.nodes, is_short_cumsum)) return graph;
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    if (!is_short_cumsum(node) || !inputs[0].encoding()) return {};
    return by_rows(inputs[0], node.as<CumSum>()->axis, [&](Var rows) {
      const Var ones =
          rows.builder().constant(triangle_of_ones(rows.size(1)), fit_symmetric(1, kSigned8, kSigned8.max), "");
      const Var sums = linear(rows, ones, std::nullopt);
      sums.builder().set_encoding(sums, graph.type(node.outputs[0]).encoding);
      return sums;
    });
  });
}

Graph search_in_chunks(const Graph& graph) {
  const auto long_axis = [&](const Node& node) -> std::optional<int64_t> {
    const auto* top = node.as<TopK>();
    if ((top == nullptr && node.as<ArgReduce>() == nullptr) || node.placement == Unit::Cpu) return std::nullopt;
    const Shape& shape = graph.type(node.inputs[0]).shape;
    const int64_t axis = top != nullptr ? std::ssize(shape) - 1 : node.as<ArgReduce>()->axis;
    const int64_t finalists = divide_up(shape[axis], kChunkSize) * (top != nullptr ? top->k : 1);
    return shape[axis] > kLongestIndexAxis && finalists <= kLongestIndexAxis ? std::optional(axis) : std::nullopt;
  };
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return long_axis(node).has_value(); })) return graph;
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const std::optional<int64_t> axis = long_axis(node);
    if (!axis) return {};
    const Vars best = winners_of_chunks(node, inputs[0], *axis);
    return node.as<TopK>() != nullptr ? best : Vars{best[1]};
  });
}

std::optional<Graph> with_stable_sums(const Graph& graph, const passes::NodeSet& on_cpu,
                                      passes::Workarounds workarounds) {
  bool has_changed = false;
  Graph stable = rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    if (on_cpu.contains(&node) || !is_plain_float(graph.type(node.inputs[0]))) return {};
    Replacement other = stable_sum(node, inputs, workarounds);
    has_changed = has_changed || !other.outputs.empty();
    return other;
  });
  return has_changed ? std::optional(std::move(stable)) : std::nullopt;
}

}  // namespace hexcast::compiler
