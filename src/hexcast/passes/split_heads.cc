#include <map>
#include <set>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

bool follows_softmax(const Uses& uses, ValueId id) {
  const Node* node = uses.producer(id);
  while (node != nullptr && (is_elementwise(node->op) || node->as<Reshape>() != nullptr))
    node = uses.producer(node->inputs[0]);
  return node != nullptr && node->as<Softmax>() != nullptr;
}

/// Whether the node multiplies attention's probabilities with its values, for several heads.
bool mixes_heads(const Graph& graph, const Uses& uses, const Node& node) {
  if (node.as<MatMul>() == nullptr || node.inputs.size() != 2) return false;
  const Type& x = graph.type(node.inputs[0]);
  return x.rank() >= 3 && graph.type(node.inputs[1]).rank() == x.rank() && x.shape[x.rank() - 3] > 1 &&
         follows_softmax(uses, node.inputs[0]);
}

/// Like `part_of_input`. In grouped-query attention, a reshape also merges the query heads of one KV head into an axis.
std::optional<Part> heads_in_input(Var result, Part part) {
  if (const std::optional<Part> inner = part_of_input(result, part)) return inner;
  const Shape& shape = result.operand(0).shape();
  if (part.axis >= std::ssize(shape) ||
      element_count(shape, 0, part.axis) != element_count(result.shape(), 0, part.axis))
    return std::nullopt;
  const int64_t group = result.size(part.axis) / shape[part.axis];
  if (group * shape[part.axis] != result.size(part.axis) || part.begin % group != 0 || part.size % group != 0)
    return std::nullopt;
  return Part{part.axis, part.begin / group, part.size / group};
}

class HeadSplitter {
 public:
  HeadSplitter(const Graph& graph, int64_t widest, int64_t fewest_queries)
      : graph_(graph), uses_(graph), widest_(widest), fewest_queries_(fewest_queries) {}

  Replacement operator()(const Node& node, const Vars& inputs) {
    const Var x = inputs[0];
    // Far more heads than this are the windows or the batch of a model that has merged their axis with its heads'.
    constexpr int64_t kMostHeads = 64;
    if (mixes_heads(graph_, uses_, node) && x.size(-3) <= kMostHeads && x.size(-2) >= fewest_queries_ &&
        graph_.type(node.outputs[0]).shape.back() <= widest_)
      return mix_by_head(node, inputs);
    return joins_.contains(x.id()) && is_rearrangement(graph_, node) ? rearrange_by_head(node, x) : Replacement();
  }

 private:
  Var mix_by_head(const Node& node, const Vars& inputs) {
    Builder& builder = inputs[0].builder();
    const int64_t axis = inputs[0].rank() - 3;
    Vars heads;
    for (int64_t head = 0; head < inputs[0].size(axis); ++head) {
      const Vars operands = {part_of(inputs[0], {axis, head, 1}, true), part_of(inputs[1], {axis, head, 1}, false)};
      builder.inherit_from(node);
      builder.set_encoding(heads.emplace_back(builder.add(node.op, operands)), graph_.type(node.outputs[0]).encoding);
    }
    return join(heads, axis);
  }

  /// Puts off joining the heads, so that the transpose after attention becomes a mere reshape of each.
  Replacement rearrange_by_head(const Node& node, Var joined_heads) {
    const int64_t axis = joined_heads.made_by<Concat>()->axis;
    Vars heads = joined_heads.operands();
    if (const auto* op = node.as<Transpose>()) {
      for (Var& head : heads) head = transpose(head, op->order);
      return join(heads, inverse(op->order)[axis]);
    }
    const Shape& shape = graph_.type(node.outputs[0]).shape;
    for (int64_t target = 0; target < std::ssize(shape); ++target) {
      if (element_count(shape, 0, target) != element_count(joined_heads.shape(), 0, axis)) continue;
      if (shape[target] % std::ssize(heads) != 0) continue;
      for (Var& head : heads) head = reshape(head, with_item(shape, target, shape[target] / std::ssize(heads)));
      return join(heads, target);
    }
    return {};
  }

  Var join(const Vars& heads, int64_t axis) {
    const Var all = concat_encoded(heads, axis);
    joins_.insert(all.id());
    return all;
  }

  /// Returns a part of x. The slice moves back through one matmul if `is_scores`,
  /// and otherwise only as far as the layers before attention.
  Var part_of(Var x, Part part, bool is_scores) {
    if (x.size(part.axis) == 1) return x;
    const auto key = std::pair(x.id(), part);
    if (!known_.contains(key)) known_.emplace(key, compute_part(x, part, is_scores));
    return known_.at(key);
  }

  Var compute_part(Var x, Part part, bool is_scores) {
    if (const std::optional<Part> inner = is_rearrangement(x) ? heads_in_input(x, part) : std::nullopt)
      return rearranged_part(x, part, part_of(x.operand(0), *inner, is_scores));
    const bool is_matmul_or_conv = is_scores && x.made_by<MatMul>() != nullptr && x.operands().size() == 2 &&
                                   x.operand(1).rank() == x.rank() && part.axis < x.rank() - 2;
    const bool is_rowwise = x.made_by<Softmax>() != nullptr && part.axis < x.rank() - 1;
    const bool joins_other_axis = x.made_by<Concat>() != nullptr && x.made_by<Concat>()->axis != part.axis;
    if (!is_matmul_or_conv && !is_rowwise && !joins_other_axis &&
        (x.producer() == nullptr || !is_elementwise(x.producer()->op)))
      return narrow(x, part.axis, part.begin, part.size);
    Vars operands = x.operands();
    for (Var& operand : operands) operand = part_of(operand, part, is_scores && !is_matmul_or_conv);
    return repeat_with(x, operands);
  }

  const Graph& graph_;
  Uses uses_;
  int64_t widest_;
  int64_t fewest_queries_;
  std::map<std::pair<ValueId, Part>, Var> known_;
  std::set<ValueId> joins_;
};

}  // namespace

Graph split_heads(const Graph& graph, int64_t widest, int64_t fewest_queries) {
  return rewrite(graph, HeadSplitter(graph, widest, fewest_queries));
}

bool has_attention(const Graph& graph) {
  const Uses uses(graph);
  return std::ranges::any_of(graph.nodes, [&](const Node& node) { return mixes_heads(graph, uses, node); });
}

}  // namespace hexcast::passes
