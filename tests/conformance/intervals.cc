#include "intervals.h"

#include <cmath>
#include <numeric>

#include "hexcast/base/error.h"
#include "hexcast/ir/compose.h"
#include "random.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

/// fp16's spacing relative to a number, at most; and that of its smallest numbers.
constexpr double kUnitInLastPlace = 0x1p-10;
constexpr double kSmallestHalf = 0x1p-24;
/// An op may lose two of fp16's eleven bits.
constexpr double kAllowedUnits = 4;
/// fp16 saturates, so from here on every larger number is right.
constexpr double kSaturated = kLargestHalf * (1 - 2 * kAllowedUnits * kUnitInLastPlace);

Tensor combined(const Tensor& a, const Tensor& b, const auto& function) {
  std::vector<double> values = a.to_vector<double>();
  const std::vector<double> others = b.to_vector<double>();
  for (size_t i = 0; i < values.size(); ++i) values[i] = function(values[i], others[i]);
  return Tensor::of(a.shape(), values).to(a.dtype());
}

Tensor centre_of(const Interval& x) {
  return combined(x.low, x.high, [](double a, double b) { return a == b ? a : (a + b) / 2; });
}
Tensor radius_of(const Interval& x) {
  return combined(x.low, x.high, [](double a, double b) { return (b - a) / 2; });
}
Tensor size_of_values(const Interval& x) {
  return combined(x.low, x.high, [](double a, double b) { return std::max(-a, b); });
}

Interval around(const Tensor& centre, const Tensor& radius) {
  return {combined(centre, radius, std::minus{}), combined(centre, radius, std::plus{})};
}

void include(Interval& all, const Tensor& one) {
  all = {combined(all.low, one, [](double a, double b) { return std::fmin(a, b); }),
         combined(all.high, one, [](double a, double b) { return std::fmax(a, b); })};
}

bool is_normalization(const Node& node) {
  return node.as<Softmax>() != nullptr || node.as<LayerNorm>() != nullptr || node.as<RmsNorm>() != nullptr ||
         node.as<GroupNorm>() != nullptr;
}

bool may_run_in_fp16(const Graph& graph, const Node& node) {
  constexpr int64_t kLongestQuantizedSum = 32768;
  if (is_normalization(node)) return graph.type(node.inputs[0]).shape.back() > kLongestQuantizedSum;
  return is_elementwise(node.op) || (node.as<Conv>() != nullptr && !graph.is_constant(node.inputs[1]));
}

class NodeBounds {
 public:
  NodeBounds(const Graph& graph, const Node& node, std::vector<Interval> inputs, Allowance allowance)
      : graph_(graph),
        node_(node),
        type_(graph.type(node.outputs[0])),
        inputs_(std::move(inputs)),
        allowance_(allowance) {}

  std::vector<Interval> run() {
    if (node_.as<TopK>() != nullptr) {
      const Tensor indices = results_of(each_input(centre_of))[1];
      return {with_own_error(from_inputs()), {indices, indices}};
    }
    return {with_own_error(from_inputs())};
  }

 private:
  Tensors each_input(const auto& function) const {
    Tensors tensors;
    for (const Interval& input : inputs_) tensors.push_back(function(input));
    return tensors;
  }

  Tensors results_of(const Tensors& inputs) const {
    Tensors results;
    for (const Type& type : graph_.types(node_.outputs)) results.emplace_back(type.dtype, type.shape);
    evaluate(node_.op, inputs, results);
    // In a quantized 0 / 0, the divisor is an epsilon that has rounded away.
    if (node_.applies(kDiv) && type_.encoding)
      std::ranges::replace_if(results[0].mutable_values<float>(), [](float y) { return std::isnan(y); }, 0.0F);
    return results;
  }

  Tensor result_of(const Tensors& inputs) const { return results_of(inputs).front(); }

  Interval from_inputs() const {
    if (node_.is_matmul_or_conv()) return of_product();
    if (node_.as<GroupNorm>() != nullptr) return by_trials(with_one_more_rounding(inputs_[0]));
    if (is_normalization(node_)) return by_trials(inputs_[0]);
    if (is_elementwise(node_.op) || node_.as<GridSample>() != nullptr) return from_corners();
    // All other ops grow with each of their inputs.
    return {result_of(each_input([](const Interval& x) { return x.low; })),
            result_of(each_input([](const Interval& x) { return x.high; }))};
  }

  Interval from_corners() const {
    const Tensor first = result_of(each_input([](const Interval& x) { return x.low; }));
    Interval all = {first, first};
    for (size_t corner = 1; corner < size_t{1} << inputs_.size(); ++corner) {
      Tensors ends;
      for (const Interval& input : inputs_) ends.push_back((corner >> ends.size() & 1U) != 0 ? input.high : input.low);
      include(all, result_of(ends));
    }
    // A function may turn between the ends, as abs does at 0.
    const auto nearest_zero = [](const Interval& x) {
      return combined(x.low, x.high, [](double a, double b) { return std::clamp(0.0, a, b); });
    };
    include(all, result_of(each_input(nearest_zero)));
    if (node_.as<Unary>() != nullptr) include(all, result_of(each_input(centre_of)));
    if (node_.applies(kEqual) || node_.applies(kNotEqual)) include_overlaps(all);
    if (node_.applies(kDiv) && type_.encoding) include_divisors_that_round_to_zero(all);
    return all;
  }

  /// A divisor's level 0 stands for every number within half a step, and no encoding holds the quotient of a true 0.
  void include_divisors_that_round_to_zero(Interval& all) const {
    const std::optional<Encoding>& encoding = graph_.type(node_.inputs[1]).encoding;
    if (!encoding) return;
    Tensors inputs = each_input(centre_of);
    inputs[1] = combined(inputs[1], inputs[1], [&](double b, double) { return b == 0 ? encoding->scale() / 2 : b; });
    include(all, result_of(inputs));
  }

  /// Two intervals that overlap may hold equal numbers.
  void include_overlaps(Interval& all) const {
    const auto holds = [&](const Tensor& a, const Tensor& b) {
      Tensors result = {Tensor(DType::Bool, type_.shape)};
      evaluate(Binary{&kLessEqual}, {a, b}, result);
      return result[0];
    };
    const Tensor overlaps =
        combined(holds(inputs_[0].low, inputs_[1].high), holds(inputs_[1].low, inputs_[0].high), std::multiplies{});
    include(all, combined(overlaps, overlaps, [&](double a, double) { return node_.applies(kEqual) ? a : 1 - a; }));
  }

  Interval of_product() const {
    const Tensor from_first = result_of({radius_of(inputs_[0]), size_of_values(inputs_[1])});
    const Tensor from_second = result_of({size_of_values(inputs_[0]), radius_of(inputs_[1])});
    return around(result_of(each_input(centre_of)), combined(from_first, from_second, std::plus{}));
  }

  /// A group norm rounds its mean as its input is rounded, which moves each difference from the mean by as much.
  Interval with_one_more_rounding(const Interval& x) const {
    const std::optional<Encoding>& encoding = graph_.type(node_.inputs[0]).encoding;
    const auto half_step = [&](double value) {
      return (encoding ? encoding->scale() : std::abs(value) * kUnitInLastPlace) / 2;
    };
    return {combined(x.low, x.low, [&](double a, double) { return a - half_step(a); }),
            combined(x.high, x.high, [&](double a, double) { return a + half_step(a); })};
  }

  /// Twice the largest change that some random corners cause.
  Interval by_trials(const Interval& x) const {
    constexpr int kTrials = 8;
    test::Random random(1);
    Tensors inputs = each_input(centre_of);
    const Tensor centre = result_of(inputs);
    Interval all = {centre, centre};
    for (int trial = 0; trial < kTrials; ++trial) {
      inputs[0] = combined(x.low, x.high, [&](double a, double b) { return random.flip() ? a : b; });
      include(all, result_of(inputs));
    }
    // An input that may not have been clipped is at the same end of its interval in all elements.
    for (const double sign : {-1, 1}) {
      const auto pick = [&](double a, double b) { return sign * (std::abs(a) - std::abs(b)) > 0 ? a : b; };
      inputs[0] = combined(x.low, x.high, pick);
      include(all, result_of(inputs));
    }
    return around(centre, combined(all.high, all.low, std::minus{}));
  }

  /// A result is as uncertain as a number of this size, even where it is smaller by cancellation.
  double least_size(const Interval& y) const {
    const double largest = range_of(size_of_values(y).to_vector<float>()).max;
    for (const UnaryFunction* gate : {&kSigmoid, &kHardSigmoid, &kGelu, &kGeluTanh, &kHardSwish, &kLog}) {
      if (node_.applies(*gate)) return 1;
    }
    for (const UnaryFunction* bounded : {&kSin, &kCos, &kAtan, &kAsin, &kElu, &kErf}) {
      if (node_.applies(*bounded)) return std::min(1.0, largest);
    }
    if (node_.op == Op(Softmax{.log = true})) return 1;
    if (node_.as<RmsNorm>() != nullptr || is_elementwise(node_.op) || flow_of(node_.op) != Flow::Computes) return 0;
    // A mean, a pool or a resize may cancel in all of its few results.
    const bool averages = node_.as<Pool>() != nullptr || node_.as<Resize>() != nullptr ||
                          node_.as<GridSample>() != nullptr || node_.as<Reduce>() != nullptr;
    const double terms =
        averages ? range_of(size_of_values(inputs_[0]).values<float>()).max * kUnitInLastPlace * 32 : 0;
    return std::max(largest / 2, terms);
  }

  /// Two steps. At 16 bits also what fp16, the only other choice, would lose at the top of the range.
  static double allowed_by(const Encoding& encoding) {
    const double width = encoding.highest() - encoding.lowest();
    return 2 * encoding.scale() + (encoding.grid.bits() > 8 ? width * kUnitInLastPlace / 2 : 0);
  }

  /// A sum may lose a 64th of what the rounding of a single weight costs.
  double accumulator_error() const {
    const Encoding& x = *graph_.type(node_.inputs[0]).encoding;
    return (x.highest() - x.lowest()) * std::ranges::max(graph_.type(node_.inputs[1]).encoding->scales) / 2 / 64;
  }

  /// The NPU multiplies only with a symmetric second operand, so at 8 bits it rounds any other once more. This is five
  /// standard deviations of what that rounding adds to a sum.
  double error_of_symmetric_factor() const {
    const Encoding& factor = *graph_.type(node_.inputs[1]).encoding;
    const bool is_symmetric = factor.zero_point() == fit_symmetric(1, factor.grid, 1).zero_point();
    if (node_.as<MatMul>() == nullptr || is_symmetric || type_.encoding->grid.bits() > 8) return 0;
    const std::vector<double> x = size_of_values(inputs_[0]).to_vector<double>();
    const int64_t depth = inputs_[0].low.shape().back();
    double longest = 0;
    for (auto row = x.begin(); row != x.end(); row += depth)
      longest = std::max(longest, std::sqrt(std::inner_product(row, row + depth, row, 0.0)));
    const double step = std::max(-factor.lowest(), factor.highest()) / 127;
    return 5 * longest * step / std::sqrt(12.0);
  }

  Interval with_own_error(const Interval& y) const {
    if (!is_float(type_.dtype)) return y;
    const std::optional<Encoding>& encoding = type_.encoding;
    // The sample lies on its encoding's levels. One of rank 5 is reshaped first, in fp16.
    const bool quantizes_input =
        node_.as<Requantize>() != nullptr && std::ranges::count(graph_.inputs, node_.inputs[0]) > 0;
    if (quantizes_input && type_.rank() < 5) return y;
    if (allowance_ == Allowance::Steps && encoding)
      return around(centre_of(y), Tensor::full(DType::F32, type_.shape, 2 * encoding->scale()));
    const bool moves = flow_of(node_.op) == Flow::Moves && graph_.type(node_.inputs[0]).encoding == encoding;
    const double least = least_size(y);
    // A quantized move may be rounded in floats.
    const double units = moves && !encoding ? 0.5 : kAllowedUnits;
    double fixed = encoding && !moves ? allowed_by(*encoding) : 0;
    if (encoding && node_.is_matmul_or_conv()) fixed += accumulator_error() + error_of_symmetric_factor();
    // An op that blends or chooses its inputs' values may round to their steps.
    const bool keeps_sizes = node_.as<Resize>() != nullptr || node_.as<GridSample>() != nullptr ||
                             node_.applies(kMin) || node_.applies(kMax);
    for (const Type& input : graph_.types(node_.inputs))
      fixed += keeps_sizes && !moves && input.encoding ? input.encoding->scale() : 0;
    // Between two fused ops, the NPU may not clip to the range. That only brings it nearer to the float model.
    const bool is_inner =
        node_.as<Requantize>() == nullptr && std::ranges::count(graph_.outputs, node_.outputs[0]) == 0;
    // Nor can an op that runs in fp16 clip to a range that is a few of its smallest steps wide.
    const bool is_below_fp16 = encoding && encoding->highest() - encoding->lowest() < 16 * kSmallestHalf;
    const bool may_exceed = is_inner || (is_below_fp16 && may_run_in_fp16(graph_, node_));
    const auto lower_end = [&](double value, double lowest, double highest) {
      if (encoding) value = may_exceed ? std::min(value, highest) : std::clamp(value, lowest, highest);
      if (!encoding && value < -kSaturated) return -kInfinity;
      if (!encoding) value = std::min(value, kSaturated);
      return value - fixed - units * std::max(std::max(std::abs(value), least) * kUnitInLastPlace, kSmallestHalf);
    };
    const Range held = encoding ? Range{encoding->lowest(), encoding->highest()} : Range();
    return {combined(y.low, y.low, [&](double a, double) { return lower_end(a, held.min, held.max); }),
            combined(y.high, y.high, [&](double a, double) { return -lower_end(-a, -held.max, -held.min); })};
  }

  const Graph& graph_;
  const Node& node_;
  const Type& type_;
  std::vector<Interval> inputs_;
  Allowance allowance_;
};

/// An infinity stands for every number from fp16's largest on.
Interval of_given(const Tensor& x) {
  if (!is_float(x.dtype())) return {x, x};
  return {combined(x, x, [](double a, double) { return a == kInfinity ? kLargestHalf : a; }),
          combined(x, x, [](double a, double) { return a == -kInfinity ? -kLargestHalf : a; })};
}

/// A quantized op that runs in fp16 rounds its input.
Interval within_fp16(const Interval& x) {
  const auto half_unit = [](double value) { return std::max(std::abs(value) * kUnitInLastPlace, kSmallestHalf) / 2; };
  return {combined(x.low, x.low, [&](double a, double) { return a == 0 ? a : a - half_unit(a); }),
          combined(x.high, x.high, [&](double a, double) { return a == 0 ? a : a + half_unit(a); })};
}

}  // namespace

std::vector<Interval> allowed_intervals(const Graph& graph, const Tensors& sample, Allowance allowance) {
  std::vector<Interval> intervals(graph.values.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) intervals[graph.inputs[i]] = of_given(sample[i]);
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (graph.is_constant(id)) intervals[id] = of_given(graph.values[id].reals());
  }
  for (const Node& node : graph.nodes) {
    std::vector<Interval> inputs;
    for (const ValueId id : node.inputs) {
      const bool may_be_rounded = graph.type(id).encoding && may_run_in_fp16(graph, node);
      inputs.push_back(may_be_rounded ? within_fp16(intervals[id]) : intervals[id]);
    }
    const std::vector<Interval> results = NodeBounds(graph, node, inputs, allowance).run();
    for (size_t i = 0; i < results.size(); ++i) intervals[node.outputs[i]] = results[i];
  }
  return intervals;
}

}  // namespace hexcast::conformance
