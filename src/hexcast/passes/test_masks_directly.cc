// Attention looks for rows whose scores are all minus infinity, a value that the NPU lacks. Scores are assumed to be
// finite until a mask is applied, so testing the mask gives the same answer.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/masks.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

class MaskTester {
 public:
  /// Returns booleans that say where x is minus infinity. They broadcast to the shape of x.
  Var is_masked(Var x) {
    if (!known_.contains(x.id())) known_.emplace(x.id(), ask(x));
    return known_.at(x.id());
  }

 private:
  static Var nowhere(Var x) { return full(x.builder(), DType::Bool, Shape(x.rank(), 1), 0); }

  Var ask(Var x) {
    if (x.producer() == nullptr) {
      const auto is_masked_value = [](float value) { return value == -kInfinity; };
      if (x.is_constant() && std::ranges::none_of(x.value().reals().to_vector<float>(), is_masked_value))
        return nowhere(x);
      return apply(kEqual, x, -kInfinity);
    }
    const Node& node = *x.producer();
    const Vars operands = x.operands();
    if (node.applies(kAdd)) return either(is_masked(operands[0]), is_masked(operands[1]));
    if (node.as<Where>() != nullptr) {
      return either(both(operands[0], is_masked(operands[1])), both(apply(kNot, operands[0]), is_masked(operands[2])));
    }
    if (flow_of(node.op) == Flow::Moves && node.as<TopK>() == nullptr && node.as<Pad>() == nullptr &&
        node.as<Pool>() == nullptr)
      return after_move(x);
    if (node.applies(kMul) || node.applies(kDiv)) {
      const double factor = operands[1].scalar().value_or(kInfinity);
      if (std::isfinite(factor)) return factor > 0 ? is_masked(operands[0]) : nowhere(x);
    }
    const bool is_finite = node.is_matmul_or_conv() || node.as<Cast>() != nullptr || node.applies(kTanh);
    return is_finite ? nowhere(x) : apply(kEqual, x, -kInfinity);
  }

  Var after_move(Var x) {
    Vars operands = x.operands();
    const Var before = is_masked(operands[0]);
    if (is_false(before)) return nowhere(x);
    if (const auto* op = x.made_by<Reduce>())
      return reduce(op->kind == Reduce::Kind::Max ? Reduce::Kind::Min : Reduce::Kind::Max, before, op->axes);
    operands[0] = broadcast_to(before, operands[0].shape());
    return x.builder().add(x.producer()->op, operands);
  }

  static bool is_false(Var mask) { return mask.scalar() == 0.0; }
  static Var both(Var a, Var b) { return is_false(b) ? b : apply(kAnd, a, b); }

  static Var either(Var a, Var b) {
    if (is_false(a)) return b;
    return is_false(b) ? a : apply(kOr, a, b);
  }

  std::map<ValueId, Var> known_;
};

}  // namespace

Graph test_masks_directly(const Graph& graph) {
  const Uses uses(graph);
  const Masks masks = find_masks(graph);
  // Attention tests a row's maximum, or the mask as it was before a clamp.
  const auto is_of_attention = [&](ValueId id) {
    const Node* producer = uses.producer(id);
    return masks.feeds_softmax[producer != nullptr && producer->as<Reduce>() != nullptr ? producer->inputs[0] : id];
  };
  MaskTester tester;
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const bool is_negated = node.applies(kGreater) || node.applies(kNotEqual);
    if ((!is_negated && !node.applies(kEqual)) || inputs[1].scalar() != -kInfinity || inputs[0].producer() == nullptr ||
        !is_of_attention(node.inputs[0])) {
      return {};
    }
    const Var is_masked = tester.is_masked(inputs[0]);
    return broadcast_to(is_negated ? apply(kNot, is_masked) : is_masked, inputs[0].shape());
  });
}

}  // namespace hexcast::passes
