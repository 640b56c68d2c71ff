#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Takes the part of x straight from the cat input that holds it. Returns nothing if no single input does.
std::optional<Var> from_cat_input(Var x, Part part) {
  if (x.encoding()) return std::nullopt;
  if (is_rearrangement(x)) {
    const std::optional<Part> inner = part_of_input(x, part);
    const std::optional<Var> input = inner ? from_cat_input(x.operand(0), *inner) : std::nullopt;
    return input ? std::optional(rearranged_part(x, part, *input)) : std::nullopt;
  }
  const auto* cat = x.made_by<Concat>();
  if (cat == nullptr) return std::nullopt;
  if (cat->axis != part.axis) {
    // Detectors concatenate their feature levels along one axis, and their boxes and scores along another.
    Vars parts;
    for (const Var input : x.operands()) {
      const std::optional<Var> own = from_cat_input(input, part);
      if (!own) return std::nullopt;
      parts.push_back(*own);
    }
    return repeat_with(x, parts);
  }
  for (const Var input : x.operands()) {
    if (part.begin >= 0 && part.begin + part.size <= input.size(part.axis) && !input.encoding())
      return from_cat_input(input, part).value_or(narrow(input, part.axis, part.begin, part.size));
    part.begin -= input.size(part.axis);
  }
  return std::nullopt;
}

}  // namespace

Graph bypass_cats(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const std::optional<Part> part = sliced_part(graph, node);
    const std::optional<Var> direct = part ? from_cat_input(inputs[0], *part) : std::nullopt;
    return direct ? *direct : Replacement();
  });
}

}  // namespace hexcast::passes
