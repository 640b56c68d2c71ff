#include "hexcast/compiler/fp16_range.h"

#include <ranges>

#include "hexcast/base/text.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/masks.h"
#include "hexcast/passes/whole_numbers.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::is_plain_float;

/// Several masks may add up, and must still not overflow.
constexpr float kMask = 16000;

/// On which sides a tensor may leave the range of fp16.
struct Excess {
  bool below = false;
  bool above = false;

  static Excess of(Range range) { return {range.min<-kLargestHalf, range.max> kLargestHalf}; }
  bool any() const { return below || above; }
  Excess negated() const { return {above, below}; }
  Excess operator|(Excess other) const { return {below || other.below, above || other.above}; }
};

/// Returns a constant's range, including its infinities and zero.
Range extremes_of(const Value& constant) {
  float min = 0;
  float max = 0;
  for (const float value : constant.data->values<float>()) {
    min = std::min(min, value);
    max = std::max(max, value);
  }
  return {min, max};
}

bool compares(const Node& node) { return node.as<Binary>() != nullptr && node.as<Binary>()->function->gives_bool; }

class ExcessFinder {
 public:
  explicit ExcessFinder(const Graph& graph)
      : graph_(graph),
        uses_(graph),
        masks_(passes::find_masks(graph)),
        whole_(passes::find_whole_numbers(graph)),
        is_returned_(passes::find_returned_floats(graph)),
        constants_(graph.values.size()),
        excess_(graph.values.size()) {
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      if (!graph.is_constant(id) || !is_plain_float(graph.type(id))) continue;
      constants_[id] = extremes_of(graph.values[id]);
      excess_[id] = Excess::of(constants_[id]);
    }
    for (const Node& node : graph.nodes) {
      if (is_plain_float(graph.type(node.outputs[0]))) excess_[node.outputs[0]] = excess_of(node);
    }
  }

  passes::Float32Nodes run() const {
    passes::Float32Nodes found;
    // For each value: whether its true magnitude matters, so that a mask value cannot replace it.
    std::vector<bool> matters(graph_.values.size());
    for (const ValueId id : graph_.outputs) matters[id] = true;
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      if (has_vanishing_factor(node)) found.emplace(&node, "its factor is too small for fp16");
      const bool reads_excess = std::ranges::any_of(node.inputs, [&](ValueId id) { return excess_[id].any(); });
      const bool passes_it_on = excess_[node.outputs[0]].any() && matters[node.outputs[0]];
      if (!reads_excess || (!passes_it_on && !depends_on_size(node))) continue;
      for (const ValueId id : node.inputs) matters[id] = true;
      // Quantizing reads float32 exactly.
      if (node.as<Requantize>() == nullptr) found.emplace(&node, "its values lie beyond the ±65504 of fp16");
    }
    return found;
  }

 private:
  static bool only_passes_on(const Node& node) {
    return flow_of(node.op) != Flow::Computes || node.applies(kAdd) || node.as<Reduce>() != nullptr ||
           node.as<CumSum>() != nullptr;
  }

  /// Returns the excess of the node's result; empty for an op that does not pass a huge value on.
  std::optional<Excess> carried(const Node& node) const {
    const Excess a = excess_[node.inputs.front()];
    const Excess b = excess_[node.inputs.back()];
    const auto* reduction = node.as<Reduce>();
    // A maximum skips masked elements. If all are masked, only a caller who gets the result could notice.
    if (reduction != nullptr && reduction->flow() == Flow::Moves && !is_returned_[node.outputs[0]])
      return reduction->kind == Reduce::Kind::Max ? Excess{false, a.above} : Excess{a.below, false};
    if (node.as<Pool>() != nullptr) return Excess();
    if (only_passes_on(node)) {
      Excess all;
      for (const ValueId id : node.inputs) all = all | excess_[id];
      return all;
    }
    if (node.applies(kSub)) return a | b.negated();
    if (node.applies(kNeg)) return a.negated();
    if (node.applies(kAbs)) return Excess{false, a.any()};
    if (node.applies(kMax)) return Excess{a.below && b.below, a.above || b.above};
    if (node.applies(kMin)) return Excess{a.below || b.below, a.above && b.above};
    if (node.applies(kExp)) return Excess{false, a.above};
    if (node.applies(kMul) || node.applies(kDiv))
      return constants_[node.inputs[1]].min < 0 && !b.any() ? a.negated() : a | b;
    if (node.op == Op(Softmax{.log = true})) return Excess{a.any(), false};
    if (const auto* op = node.as<Clamp>()) {
      const Excess allowed = Excess::of({op->min, op->max});
      return Excess{a.below && allowed.below, a.above && allowed.above};
    }
    return std::nullopt;
  }

  Excess excess_of(const Node& node) const {
    const std::optional<Encoding>& encoding = graph_.type(node.inputs[0]).encoding;
    if (encoding) return Excess::of({encoding->lowest(), encoding->highest()});
    const std::optional<passes::WholeNumbers>& whole = whole_[node.outputs[0]];
    if (node.as<Cast>() != nullptr) return whole && !whole->is_guess ? Excess::of({0, whole->bound}) : Excess();
    // Other ops that need the true magnitude are assumed to bring it back into range, except matmuls and convolutions.
    const bool reads_excess = std::ranges::any_of(node.inputs, [&](ValueId id) { return excess_[id].any(); });
    return carried(node).value_or(Excess{false, reads_excess && node.is_matmul_or_conv()});
  }

  bool depends_on_size(const Node& node) const {
    if (node.applies(kMul) || node.applies(kDiv)) return has_true_factor(node);
    if (compares(node)) return compares_huge_values(node) && !passes::tests_input_for_mask(graph_, node);
    if (const std::optional<Encoding>& encoding = graph_.type(node.outputs[0]).encoding)
      return passes::reach_of(*encoding) > kMask;
    const bool saturates = node.op == Op(Softmax{}) || node.applies(kSigmoid) || node.applies(kTanh) ||
                           node.applies(kAtan) || node.applies(kSign) || node.as<ArgReduce>() != nullptr ||
                           node.op == Op(Cast{DType::Bool});
    return !saturates && !carried(node);
  }

  /// Whether a huge factor's true value matters. It does not if the factor makes a mask from zeros and ones.
  bool has_true_factor(const Node& node) const {
    for (size_t side = 0; side < 2; ++side) {
      const ValueId id = node.inputs[side];
      if (!excess_[id].any()) continue;
      const Node* producer = uses_.producer(id);
      const bool is_computed =
          producer != nullptr && (producer->as<Requantize>() != nullptr || producer->as<Cast>() != nullptr);
      const bool makes_mask = node.applies(kMul) && (whole_[node.inputs[1 - side]] || masks_.may_be_masked[id] ||
                                                     constants_[id].magnitude() >= 1e9);
      if (is_computed || (graph_.is_constant(id) && !makes_mask)) return true;
    }
    return false;
  }

  bool compares_huge_values(const Node& node) const {
    for (size_t side = 0; side < 2; ++side) {
      const ValueId other = node.inputs[1 - side];
      const bool may_be_huge = excess_[other].any() || (!graph_.is_constant(other) && uses_.producer(other) == nullptr);
      const bool is_huge = excess_[node.inputs[side]].any() || constants_[node.inputs[side]].magnitude() >= kMask;
      if (is_huge && may_be_huge && (excess_[other].any() || graph_.is_constant(node.inputs[side]))) return true;
    }
    return false;
  }

  bool has_vanishing_factor(const Node& node) const {
    if (!node.applies(kMul) && !node.applies(kDiv)) return false;
    return std::ranges::any_of(node.inputs, [&](ValueId id) {
      const auto size = static_cast<float>(constants_[id].magnitude());
      return size < 1 && std::abs(static_cast<float>(Half(size)) - size) > size * 0x1p-9F;
    });
  }

  const Graph& graph_;
  Uses uses_;
  passes::Masks masks_;
  std::vector<std::optional<passes::WholeNumbers>> whole_;
  std::vector<bool> is_returned_;
  std::vector<Range> constants_;
  std::vector<Excess> excess_;
};

}  // namespace

passes::Float32Nodes find_nodes_beyond_fp16(const Graph& graph) { return ExcessFinder(graph).run(); }

Graph fit_constants_to_fp16(Graph graph, const std::map<size_t, std::string>& on_cpu) {
  const passes::Masks masks = passes::find_masks(graph);
  std::map<std::pair<ValueId, float>, ValueId> copies;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Node& node = graph.nodes[i];
    // An fp16 input may hold an infinity, and its bits equal those of the constant.
    const bool is_equality = node.applies(kEqual) || node.applies(kNotEqual);
    if (is_equality && passes::tests_for_special_values(graph, node, static_cast<float>(kInfinity))) continue;
    // A mask that is added to scores is clamped further, so that the sum still fits.
    // A bound may use fp16's whole range.
    const bool bounds_others = compares(node) || node.applies(kMax) || node.applies(kMin);
    for (ValueId& id : node.inputs) {
      if (on_cpu.contains(i) || !graph.is_constant(id) || !is_plain_float(graph.type(id))) continue;
      const bool is_mask = masks.may_be_masked[id] && !bounds_others;
      const float limit = is_mask ? kMask : kLargestHalf;
      if (extremes_of(graph.values[id]).magnitude() <= limit) continue;
      const auto [copy, is_new] = copies.emplace(std::pair(id, limit), graph.values.size());
      if (is_new) {
        Value cut = {format("{}_within_{}", graph.values[id].name, limit), graph.type(id),
                     graph.values[id].data->clone()};
        for (float& each : cut.data->mutable_values<float>()) each = std::clamp(each, -limit, limit);
        graph.values.push_back(std::move(cut));
      }
      id = copy->second;
    }
  }
  return graph;
}

}  // namespace hexcast::compiler
