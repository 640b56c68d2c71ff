// Keeps exact the indices, class ids, counts and lengths that a model passes through floats.

#include "hexcast/passes/whole_numbers.h"

#include <ranges>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/cones.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Token ids, lengths and positions are assumed to stay below this bound.
constexpr WholeNumbers kAnyInteger = {1 << 20, true};

class WholeNumberFinder {
 public:
  explicit WholeNumberFinder(const Graph& graph) : graph_(graph), uses_(graph), known_(graph.values.size()) {}

  std::vector<std::optional<WholeNumbers>> run() && {
    for (const ValueId id : graph_.inputs) known_[id] = of_dtype(graph_.type(id).dtype);
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      if (graph_.is_constant(id) && !graph_.type(id).encoding) known_[id] = of_constant(*graph_.values[id].data);
    }
    for (const Node& node : graph_.nodes) {
      const Type& type = graph_.type(node.outputs[0]);
      std::optional<WholeNumbers> result = type.encoding || size_of(type.dtype) == 1 ? std::nullopt : of_result(node);
      known_[node.outputs[0]] = result && result->bound <= INT32_MAX ? result : of_dtype(type.dtype);
      if (node.as<TopK>() != nullptr)
        known_[node.outputs[1]] = {size_along(node, graph_.type(node.inputs[0]).rank() - 1)};
    }
    return std::move(known_);
  }

 private:
  static std::optional<WholeNumbers> of_dtype(DType dtype) {
    if (is_float(dtype)) return std::nullopt;
    if (dtype == DType::Bool) return WholeNumbers{1};
    return size_of(dtype) == 1 ? WholeNumbers{UINT8_MAX} : kAnyInteger;
  }

  static std::optional<WholeNumbers> of_constant(const Tensor& data) {
    // An embedding table of bytes may have gigabytes, and its dtype bounds it well enough.
    constexpr int64_t kLargeTable = 1 << 20;
    if (size_of(data.dtype()) == 1 && data.size() > kLargeTable) return of_dtype(data.dtype());
    const auto is_whole = [](float value) { return std::abs(value) < 0x1p31F && value == std::rint(value); };
    if (data.dtype() == DType::F32 && !std::ranges::all_of(data.values<float>(), is_whole)) return std::nullopt;
    WholeNumbers result;
    for (const double value : data.to_vector<double>()) result.bound = std::max(result.bound, std::abs(value));
    return result;
  }

  double size_along(const Node& node, int64_t axis) const {
    return static_cast<double>(graph_.type(node.inputs[0]).shape[axis]);
  }

  /// Matches the remainder `a - floor(a / b) * b`, and returns b.
  std::optional<ValueId> modulus_of(const Node& node) const {
    const Node* product = node.applies(kSub) ? uses_.producer(node.inputs[1]) : nullptr;
    const Node* quotient = product != nullptr && product->applies(kMul) ? uses_.producer(product->inputs[0]) : nullptr;
    const bool is_remainder = quotient != nullptr && quotient->applies(kFloorDiv) &&
                              quotient->inputs == std::vector{node.inputs[0], product->inputs[1]};
    return is_remainder ? std::optional(product->inputs[1]) : std::nullopt;
  }

  std::optional<WholeNumbers> of_result(const Node& node) const {
    if (const auto* op = node.as<ArgReduce>()) return WholeNumbers{size_along(node, op->axis)};
    if (const std::optional<ValueId> modulus = modulus_of(node)) return known_[*modulus];
    if (const Node* division = whole_division_before(node)) return known_[division->inputs[0]];
    if (flow_of(node.op) == Flow::Moves || node.as<Cast>() != nullptr) return known_[node.inputs[0]];

    std::vector<double> bounds;
    WholeNumbers result;
    for (const ValueId id : node.inputs) {
      if (!known_[id]) return std::nullopt;
      bounds.push_back(known_[id]->bound);
      result.is_guess = result.is_guess || known_[id]->is_guess;
      result.may_overflow = result.may_overflow || known_[id]->may_overflow;
    }
    const std::optional<double> bound = bound_of(node, bounds);
    if (!bound) return std::nullopt;
    result.bound = *bound;
    const bool doubles = !node.applies(kSub) && *bound >= 2 * std::ranges::max(bounds);
    if (result.is_guess && doubles && is_float(graph_.type(node.outputs[0]).dtype)) result.may_overflow = true;
    return result;
  }

  /// Matches `floor(a / b)` of whole numbers, where b is a positive constant, and returns the division.
  const Node* whole_division_before(const Node& node) const {
    const Node* division = node.applies(kFloor) ? uses_.producer(node.inputs[0]) : nullptr;
    if (division == nullptr || !division->applies(kDiv) || !is_plain_float(graph_.type(node.inputs[0]))) return nullptr;
    const Value& divisor = graph_.values[division->inputs[1]];
    const bool is_positive_constant = divisor.data && known_[division->inputs[1]] &&
                                      std::ranges::all_of(divisor.data->values<float>(), [](float b) { return b > 0; });
    return is_positive_constant ? division : nullptr;
  }

  std::optional<double> bound_of(const Node& node, const std::vector<double>& inputs) const {
    const auto is_whole = [](double limit) { return limit == std::rint(limit); };
    if (node.applies(kAdd) || node.applies(kSub)) return inputs[0] + inputs[1];
    if (node.applies(kMul)) return inputs[0] * inputs[1];
    if (node.applies(kNeg) || node.applies(kAbs) || node.applies(kFloorDiv)) return inputs[0];
    if (node.applies(kMax) || node.applies(kMin) || node.as<Concat>() != nullptr || node.as<Where>() != nullptr)
      return std::ranges::max(inputs);
    if (const auto* op = node.as<Clamp>(); op != nullptr && is_whole(op->min) && is_whole(op->max))
      return Range{std::clamp(-inputs[0], op->min, op->max), std::clamp(inputs[0], op->min, op->max)}.magnitude();
    if (const auto* op = node.as<CumSum>()) return inputs[0] * size_along(node, op->axis);
    if (const auto* op = node.as<Reduce>(); op != nullptr && op->kind == Reduce::Kind::Sum)
      return inputs[0] * static_cast<double>(element_count(permuted(graph_.type(node.inputs[0]).shape, op->axes)));
    return std::nullopt;
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<std::optional<WholeNumbers>> known_;
};

/// Casts a graph input before its moves instead of after: the NPU casts an input from float32, but would move it in
/// fp16. Returns nothing unless x is an input or moved from one.
std::optional<Var> cast_before_moves(Var x, DType dtype) {
  if (!is_plain_float(x.value().type) || x.is_constant()) return std::nullopt;
  if (x.producer() == nullptr) return cast(x, dtype);
  if (!is_rearrangement(x) && x.made_by<Slice>() == nullptr && x.made_by<Gather>() == nullptr) return std::nullopt;
  Vars operands = x.operands();
  const std::optional<Var> before = cast_before_moves(operands[0], dtype);
  if (!before) return std::nullopt;
  operands[0] = *before;
  return x.builder().add(x.producer()->op, operands);
}

/// Builds an int32 twin of every float that holds whole numbers. Twins that nothing uses are dropped.
class IntegerKeeper {
 public:
  explicit IntegerKeeper(const Graph& graph)
      : graph_(graph), uses_(graph), whole_(find_whole_numbers(graph)), is_returned_(find_returned_floats(graph)) {}

  Replacement operator()(const Node& node, const Vars& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (inputs[i].is_constant() && whole_[id] && is_plain_float(graph_.type(id)) && !node.is_matmul_or_conv())
        twins_.emplace(id, cast(inputs[i], DType::I32));
    }
    const ValueId output = node.outputs[0];
    const DType dtype = graph_.type(output).dtype;
    if (node.placement != Unit::Any || node.outputs.size() > 1) return {};
    if (dtype != DType::F32 && needs_twins(node)) return on_twins(node, inputs);
    if (dtype != DType::F32) {
      const bool is_index = node.as<Cast>() != nullptr && (dtype == DType::I32 || dtype == DType::I64);
      const std::optional<Var> early = is_index ? cast_before_moves(inputs[0], dtype) : std::nullopt;
      return early ? *early : Replacement();
    }
    if (!whole_[output] || whole_[output]->may_overflow) return {};
    const std::optional<Var> twin = twin_of(node, inputs);
    if (!twin) return {};
    twins_.emplace(output, *twin);
    const bool is_needed = is_returned_[output] && is_large(output) && node.as<Cast>() == nullptr;
    return is_needed ? cast(*twin, DType::F32) : Replacement();
  }

 private:
  /// Masks and signs are exact at any precision.
  bool is_large(ValueId id) const { return whole_[id] && whole_[id]->bound > 2; }

  bool has_twins(const Node& node) const {
    return std::ranges::all_of(node.inputs,
                               [&](ValueId id) { return graph_.type(id).dtype != DType::F32 || twins_.contains(id); });
  }

  bool needs_twins(const Node& node) const {
    const auto is_large_float = [&](ValueId id) {
      return twins_.contains(id) && is_large(id) && !graph_.is_constant(id);
    };
    return has_twins(node) && std::ranges::any_of(node.inputs, is_large_float);
  }

  Var on_twins(const Node& node, Vars inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype() == DType::F32) inputs[i] = twins_.at(node.inputs[i]);
    }
    if (const auto* op = node.as<Clamp>()) return clamp(inputs[0], op->min, op->max);
    if (const auto* op = node.as<Cast>()) return cast(inputs[0], op->to == DType::F32 ? DType::I32 : op->to);
    return inputs[0].builder().add(node.op, inputs);
  }

  std::optional<Var> twin_of(const Node& node, const Vars& inputs) const {
    if (!node.applies(kFloor)) return has_twins(node) ? std::optional(on_twins(node, inputs)) : std::nullopt;
    const Node& division = *uses_.producer(node.inputs[0]);
    if (!has_twins(division)) return std::nullopt;
    return apply(kFloorDiv, twins_.at(division.inputs[0]), twins_.at(division.inputs[1]));
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<std::optional<WholeNumbers>> whole_;
  std::vector<bool> is_returned_;
  std::map<ValueId, Var> twins_;
};

}  // namespace

std::vector<std::optional<WholeNumbers>> find_whole_numbers(const Graph& graph) {
  return WholeNumberFinder(graph).run();
}

std::vector<bool> find_returned_floats(const Graph& graph) {
  std::vector<bool> is_returned(graph.values.size());
  for (const ValueId id : graph.outputs) is_returned[id] = graph.type(id).dtype == DType::F32;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (flow_of(node.op) == Flow::Computes || !is_returned[node.outputs[0]]) continue;
    for (const ValueId id : node.inputs) is_returned[id] = graph.type(id).dtype == DType::F32;
  }
  return is_returned;
}

Graph keep_integers(const Graph& graph) { return rewrite(graph, IntegerKeeper(graph)); }

}  // namespace hexcast::passes
