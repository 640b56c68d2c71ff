// Import spells a group norm as a layer norm of each group's values, which takes a transpose on either side. The NPU's
// own op works on the channels-last image, and is several times as fast.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

bool is_filled_with(Var x, float wanted) {
  if (!x.is_constant()) return false;
  const Tensor reals = x.value().reals();
  return std::ranges::all_of(reals.values<float>(), [=](float value) { return std::abs(value - wanted) < 1e-6F; });
}

class GroupNormFinder {
 public:
  GroupNormFinder(const Graph& graph, int gain_bits) : graph_(graph), uses_(graph), gain_bits_(gain_bits) {}

  Replacement operator()(const Node& node, const Vars& inputs) const {
    if (node.placement == Unit::Cpu) return {};
    if (node.as<LayerNorm>() != nullptr) return from_layer_norm(node, inputs);
    if (node.applies(kMul) || node.applies(kAdd)) return with_gain_or_bias(node, inputs);
    const bool follows_one =
        node.as<Reshape>() != nullptr && before_reshapes(inputs[0]).made_by<GroupNorm>() != nullptr;
    if (!follows_one || !is_rearrangement(graph_, node)) return {};
    return reshape(before_reshapes(inputs[0]), graph_.type(node.outputs[0]).shape);
  }

 private:
  Replacement from_layer_norm(const Node& node, const Vars& inputs) const {
    // With a smaller epsilon, the NPU's op magnifies the rounding of a constant group's mean.
    constexpr double kLeastEpsilon = 9e-7;
    const double epsilon = node.as<LayerNorm>()->epsilon;
    if (epsilon < kLeastEpsilon) return {};
    const Var rows = inputs[0];
    const Var x = before_reshapes(rows);
    if (rows.rank() != 3 || x.rank() < 3 || x.size(0) != rows.size(0) || x.size(1) % rows.size(1) != 0) return {};
    // One channel needs no transpose, and the NPU's op is less exact on it.
    const int64_t channels = x.size(1);
    if (channels == 1 || rows.size(2) < channels || !is_image(x) || !is_filled_with(inputs[1], 1) ||
        !is_filled_with(inputs[2], 0))
      return {};
    const Var image = reshape(x, {x.size(0), channels, -1, x.size(-1)});
    const GroupNorm op = {rows.size(1), epsilon};
    return computed_as(graph_, node, op, {image, first_of(inputs[1], channels), first_of(inputs[2], channels)});
  }

  Replacement with_gain_or_bias(const Node& node, const Vars& inputs) const {
    const Var norm = before_reshapes(inputs[0]);
    const Var constant = inputs[1];
    if (norm.made_by<GroupNorm>() == nullptr || !has_same_channels(norm, inputs[0]) || !constant.is_constant() ||
        constant.shape() != with_item(Shape(inputs[0].rank(), 1), 1, norm.size(1)))
      return {};
    if (uses_.sole_reader(node.inputs[0]) == nullptr || private_source(graph_, uses_, node.inputs[0]) == nullptr ||
        node.placement != norm.producer()->placement || !keeps_encodings(node, norm, constant))
      return {};
    Vars operands = norm.operands();
    if (!is_filled_with(operands[2], 0) || (node.applies(kMul) && !is_filled_with(operands[1], 1))) return {};
    operands[node.applies(kMul) ? 1 : 2] = first_of(constant, norm.size(1));
    return computed_as(graph_, node, norm.producer()->op, operands);
  }

  /// Whether the norm can compute the node's result in the node's precision, and no clipping acts as a ReLU between
  /// them.
  bool keeps_encodings(const Node& node, Var norm, Var constant) const {
    const std::optional<Encoding>& result = graph_.type(node.outputs[0]).encoding;
    if (!norm.encoding() || !result) return !norm.encoding() && !result;
    const std::optional<Encoding>& own = constant.encoding();
    return norm.encoding()->grid == result->grid && norm.encoding()->lowest() < 0 && own && !own->axis &&
           (node.applies(kAdd) || own->grid.bits() <= gain_bits_);
  }

  /// Returns a constant's first values as a vector, in their encoding.
  static Var first_of(Var constant, int64_t count) {
    Value value = constant.value();
    value.type.shape = {count};
    const DType storage = value.data->dtype();
    value.data = Tensor(storage, {count}, value.data->bytes().slice(0, bytes_for(storage, {count})));
    return constant.builder().add_value(value);
  }

  const Graph& graph_;
  Uses uses_;
  int gain_bits_;
};

}  // namespace

Graph find_group_norms(const Graph& graph, int gain_bits) { return rewrite(graph, GroupNormFinder(graph, gain_bits)); }

}  // namespace hexcast::passes
