#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/fusion.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// `max(x, least)` or `x + least`.
struct Floored {
  Var x;
  double least;
  bool adds;
};

std::optional<Floored> match_floor(Var y, const Node& log) {
  if (!can_fuse(y, log)) return std::nullopt;
  if (const auto* op = y.made_by<Clamp>(); op != nullptr && op->min > 0) return Floored{y.operand(0), op->min, false};
  for (size_t side = 0; side < 2 && (y.is_made_by(kAdd) || y.is_made_by(kMax)); ++side) {
    const double least = y.operand(side).scalar().value_or(0);
    if (least > 0 && std::isfinite(least)) return Floored{y.operand(1 - side), least, y.is_made_by(kAdd)};
  }
  return std::nullopt;
}

/// log(1 + exp(-|x|))
Var soft_corner(Var x) { return apply(kLog, apply(kExp, -apply(kAbs, x)) + 1); }

/// Computes the logarithm of a softmax or a sigmoid directly from its scores. Returns nothing for any other `p`.
std::optional<Var> log_of_probability(Var p, const Node& log) {
  if (!can_fuse(p, log)) return std::nullopt;
  if (p.producer()->op == Op(Softmax{})) return p.builder().add(Softmax{.log = true}, {p.operand(0)});
  if (p.is_made_by(kSigmoid)) return clamp(p.operand(0), -kInfinity, 0) - soft_corner(p.operand(0));
  return std::nullopt;
}

Replacement stable_log(const Node& node, Var y, bool is_bounded_already) {
  if (const std::optional<Var> direct = log_of_probability(y, node)) return *direct;
  const std::optional<Floored> floor = match_floor(y, node);
  if (!floor) return {};
  const double lowest = std::log(floor->least);
  if (const std::optional<Var> direct = log_of_probability(floor->x, node)) {
    const auto* bounds = y.made_by<Clamp>();
    const Var bounded = clamp(*direct, lowest, bounds != nullptr ? std::log(bounds->max) : kInfinity);
    return floor->adds ? bounded + soft_corner(*direct - lowest) : bounded;
  }
  // Where the floor rounds to 0, the logarithm is minus infinity, and the clamp restores log(floor).
  return floor->least < kTinyHalf && !is_bounded_already ? clamp(apply(kLog, y), lowest, kInfinity) : Replacement();
}

}  // namespace

Graph stabilize_logs(const Graph& graph) {
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    if (!node.applies(kLog) || graph.type(node.outputs[0]).encoding) return {};
    const std::optional<Floored> floor = match_floor(inputs[0], node);
    const Node* reader = uses.sole_reader(node.outputs[0]);
    const Clamp* bounds = reader != nullptr ? reader->as<Clamp>() : nullptr;
    return stable_log(node, inputs[0], floor && bounds != nullptr && bounds->min >= std::log(floor->least));
  });
}

}  // namespace hexcast::passes
