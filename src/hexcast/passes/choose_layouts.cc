#include <map>

#include "hexcast/base/overloaded.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// A value as it lies in memory: axis i of `var` is axis order[i] of the value.
struct Placed {
  Var var;
  Ints order;
};

Ints large_axes(const Ints& axes, const Shape& shape) {
  Ints kept = axes;
  std::erase_if(kept, [&](int64_t axis) { return shape[axis] == 1; });
  return kept;
}

bool moves_data(Var x, const Ints& moves) { return !std::ranges::is_sorted(large_axes(moves, x.shape())); }

/// Returns the axis order of a reshape's result if no data moves; empty if it merges axes that lie apart in memory.
std::optional<Ints> order_after_reshape(const Shape& from, const Ints& order, const Shape& to) {
  const Ints sources = large_axes(sequence(0, std::ssize(from)), from);
  const Ints targets = large_axes(sequence(0, std::ssize(to)), to);
  const Ints stored = large_axes(order, from);
  // Groups of source and target axes with equal element counts, keyed by where they start in memory.
  std::map<int64_t, Ints> groups;
  for (size_t source = 0, target = 0; source < sources.size();) {
    const int64_t start = std::ranges::find(stored, sources[source]) - stored.begin();
    int64_t have = from[sources[source++]];
    for (int64_t position = start, want = 1; have != want;) {
      if (want < have) {
        groups[start].push_back(targets.at(target));
        want *= to[targets[target++]];
      } else if (position + 1 < std::ssize(stored) && stored[position + 1] == sources.at(source)) {
        ++position;
        have *= from[sources[source++]];
      } else {
        return std::nullopt;
      }
    }
  }
  Ints result = sequence(0, std::ssize(to));
  size_t next = 0;
  for (const auto& [start, axes] : groups) {
    for (const int64_t axis : axes) result[targets[next++]] = axis;
  }
  return result;
}

/// Adapts the op to inputs whose axes all lie in `order`. Returns nothing for an op that needs a fixed order.
std::optional<Op> reordered(const Op& op, const Ints& order) {
  const Ints place = inverse(order);
  const auto on_axis = [&](auto each) -> std::optional<Op> {
    each.axis = place[each.axis];
    return each;
  };
  if (is_elementwise(op)) return op;
  return std::visit(Overloaded{
                        [&](const Slice& each) -> std::optional<Op> {
                          return Slice{permuted(each.begin, order), permuted(each.step, order),
                                       permuted(each.size, order)};
                        },
                        [&](const Pad& each) -> std::optional<Op> {
                          return Pad{permuted(each.before, order), permuted(each.after, order), each.mode, each.value};
                        },
                        [&](const Reduce& each) -> std::optional<Op> {
                          Ints axes = permuted(place, each.axes);
                          std::ranges::sort(axes);
                          return Reduce{each.kind, axes};
                        },
                        [&](const Concat& each) { return on_axis(each); },
                        [&](const ArgReduce& each) { return on_axis(each); },
                        [&](const CumSum& each) { return on_axis(each); },
                        [](const auto&) -> std::optional<Op> { return std::nullopt; },
                    },
                    op);
}

class LayoutChooser {
 public:
  explicit LayoutChooser(const Graph& graph) : graph_(graph), placed_(graph.values.size()) {
    const std::vector<std::optional<Var>> sources = copy_sources(graph, builder_);
    for (ValueId id = 0; id < sources.size(); ++id) {
      if (sources[id]) placed_[id] = Placed{*sources[id], plain_order(id)};
    }
  }

  Graph run() {
    for (const Node& node : graph_.nodes) {
      builder_.inherit_from(node);
      place(node);
    }
    Vars outputs;
    for (const ValueId id : graph_.outputs) outputs.push_back(in_order(id, plain_order(id)));
    return std::move(builder_).finish(outputs, graph_.initial_state);
  }

 private:
  Ints plain_order(ValueId id) const { return sequence(0, graph_.type(id).rank()); }

  /// Returns the value with its axes in `order`. Only this function adds transposes.
  Var in_order(ValueId id, const Ints& order) {
    const Placed& source = *placed_[id];
    const Ints moves = permuted(inverse(source.order), order);
    const auto key = std::pair(source.var.id(), moves);
    if (const auto known = transposes_.find(key); known != transposes_.end()) return known->second;
    const Var result = moves_data(source.var, moves) ? transpose(source.var, moves)
                                                     : merged_reshape(source.var, permuted(source.var.shape(), moves));
    return transposes_.emplace(key, result).first->second;
  }

  /// Adds the op with its first `count` inputs in `order`, and the others as PyTorch has them.
  void add(const Node& node, const Op& op, const Ints& order, size_t count) {
    Vars inputs;
    for (const ValueId id : node.inputs)
      inputs.push_back(in_order(id, inputs.size() < count ? order : plain_order(id)));
    define(node, builder_.add_node(op, inputs), count == 0 ? plain_order(node.outputs[0]) : order);
  }

  void define(const Node& node, const Vars& outputs, const Ints& order) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      builder_.set_name(outputs[i], graph_.values[node.outputs[i]].name);
      builder_.set_encoding(outputs[i], graph_.type(node.outputs[i]).encoding);
      placed_[node.outputs[i]] = Placed{outputs[i], order};
    }
  }

  /// Whether the value lies in this order, or has been transposed to it for an earlier reader.
  bool needs_no_transpose(ValueId id, const Ints& order) const {
    const Placed& source = *placed_[id];
    const Ints moves = permuted(inverse(source.order), order);
    return !moves_data(source.var, moves) || transposes_.contains({source.var.id(), moves});
  }

  /// Returns the axis order of the largest input. In a tie, an order wins that needs no new transpose, as that of a
  /// residual block. After that a transposed input wins, as a spatial op is then likely near.
  Ints leading_order(const Node& node) const {
    const auto weight = [&](ValueId id) {
      const Ints& order = placed_[id]->order;
      const auto is_ready = [&](ValueId other) {
        return graph_.is_constant(other) ||
               (graph_.type(other).rank() == std::ssize(order) && needs_no_transpose(other, order));
      };
      return std::tuple(!graph_.is_constant(id), element_count(graph_.type(id).shape),
                        std::ranges::all_of(node.inputs, is_ready), order != plain_order(id));
    };
    return placed_[std::ranges::max(node.inputs, {}, weight)]->order;
  }

  bool place_move(const Node& node) {
    const Type& from = graph_.type(node.inputs[0]);
    const Type& to = graph_.type(node.outputs[0]);
    const Placed& source = *placed_[node.inputs[0]];
    if (from.encoding != to.encoding || element_count(from.shape) == 0) return false;
    if (const auto* op = node.as<Transpose>()) {
      placed_[node.outputs[0]] = Placed{source.var, permuted(inverse(op->order), source.order)};
      return true;
    }
    if (node.as<Reshape>() == nullptr) return false;
    const std::optional<Ints> order = order_after_reshape(from.shape, source.order, to.shape);
    const Var stored = order ? source.var : in_order(node.inputs[0], plain_order(node.inputs[0]));
    const Ints result_order = order.value_or(plain_order(node.outputs[0]));
    placed_[node.outputs[0]] = Placed{merged_reshape(stored, permuted(to.shape, result_order)), result_order};
    return true;
  }

  /// Places an op that works along the last axis, and so accepts any order of the other axes.
  bool place_rowwise(const Node& node) {
    const bool is_linear = node.as<MatMul>() != nullptr && graph_.type(node.inputs[1]).rank() == 2;
    const bool is_rowwise = node.traits().is_rowwise && node.outputs.size() == 1;
    const Ints& order = placed_[node.inputs[0]]->order;
    if (!(is_linear || is_rowwise) || order.back() != std::ssize(order) - 1) return false;
    add(node, node.op, order, 1);
    return true;
  }

  /// A batched matmul can read its second operand transposed, as attention reads its keys, so no transpose is needed.
  bool place_transposed_matmul(const Node& node) {
    const auto* op = node.as<MatMul>();
    if (op == nullptr || node.inputs.size() != 2 || graph_.is_constant(node.inputs[1])) return false;
    const int64_t rank = graph_.type(node.inputs[1]).rank();
    if (rank < 3 || placed_[node.inputs[1]]->order.back() != rank - 2) return false;
    const Ints plain = plain_order(node.inputs[0]);
    const Ints transposed = joined(sequence(0, rank - 2), {rank - 1, rank - 2});
    const Vars inputs = {in_order(node.inputs[0], plain), in_order(node.inputs[1], transposed)};
    define(node, builder_.add_node(MatMul{!op->transpose_b}, inputs), plain);
    return true;
  }

  void place(const Node& node) {
    if (place_move(node) || place_rowwise(node) || place_transposed_matmul(node)) return;
    Op spatial = node.op;
    if (set_channels_last(spatial, true)) {
      add(node, spatial, channels_last_order(graph_.type(node.inputs[0]).rank()), 1);
      return;
    }
    const Ints order = leading_order(node);
    const std::optional<Op> op = reordered(node.op, order);
    add(node, op.value_or(node.op), order, op ? node.inputs.size() : 0);
  }

  const Graph& graph_;
  Builder builder_;
  std::vector<std::optional<Placed>> placed_;
  std::map<std::pair<ValueId, Ints>, Var> transposes_;
};

}  // namespace

Graph choose_layouts(const Graph& graph) { return LayoutChooser(graph).run(); }

}  // namespace hexcast::passes
