#include "hexcast/ir/equivalence.h"

#include <set>

namespace hexcast::ir {
namespace {

/// Whether two values that no node makes are equal constants, or the same input.
bool is_same_source(const Graph& a, ValueId in_a, const Graph& b, ValueId in_b) {
  const std::optional<Tensor>& one = a.values[in_a].data;
  const std::optional<Tensor>& other = b.values[in_b].data;
  if (one && other) return one->dtype() == other->dtype() && one->bytes().text() == other->bytes().text();
  return !one && !other &&
         std::ranges::find(a.inputs, in_a) - a.inputs.begin() == std::ranges::find(b.inputs, in_b) - b.inputs.begin();
}

}  // namespace

bool computes_the_same(const Graph& a, const Graph& b) {
  std::vector<std::pair<ValueId, ValueId>> pending;
  std::set<std::pair<ValueId, ValueId>> seen;
  const auto pair_up = [&](const std::vector<ValueId>& in_a, const std::vector<ValueId>& in_b) {
    if (in_a.size() != in_b.size()) return false;
    for (size_t i = 0; i < in_a.size(); ++i) {
      if (seen.emplace(in_a[i], in_b[i]).second) pending.emplace_back(in_a[i], in_b[i]);
    }
    return true;
  };
  if (!pair_up(a.inputs, b.inputs) || !pair_up(a.outputs, b.outputs)) return false;

  const Uses uses_in_a(a);
  const Uses uses_in_b(b);
  while (!pending.empty()) {
    const auto [in_a, in_b] = pending.back();
    pending.pop_back();
    const Node* one = uses_in_a.producer(in_a);
    const Node* other = uses_in_b.producer(in_b);
    if (a.type(in_a) != b.type(in_b) || (one == nullptr) != (other == nullptr)) return false;
    if (one == nullptr) {
      if (!is_same_source(a, in_a, b, in_b)) return false;
      continue;
    }
    const bool is_same_output = std::ranges::find(one->outputs, in_a) - one->outputs.begin() ==
                                std::ranges::find(other->outputs, in_b) - other->outputs.begin();
    if (one->op != other->op || one->placement != other->placement || !is_same_output ||
        !pair_up(one->inputs, other->inputs))
      return false;
  }
  return true;
}

}  // namespace hexcast::ir
