#include "hexcast/base/overloaded.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

// The NPU takes some ops at rank 5, but computes at rank 4.
constexpr int64_t kMostAxes = 4;

int64_t most_transposed_axes(Var x) { return is_float(x.dtype()) ? kMostAxes + 1 : kMostAxes; }

/// Qualcomm's compiler has rules for five axes only if the first one stays, and for the split of a fused QKV layer.
/// With any other order, its estimate can be a hundred times higher in fp16, and thousands of times higher at 8 bits.
bool is_fast_order(const Ints& order) {
  return std::ssize(order) <= kMostAxes || order[0] == 0 || order == Ints{2, 0, 3, 1, 4};
}

/// Reshapes x to [outer, size, inner] around an axis.
Var around(Var x, int64_t axis) { return reshape(x, AxisView(x.shape(), axis).shape()); }

/// Applies `work` to one axis at a time.
template <class Work>
Var axis_by_axis(Var x, const Shape& result, const Work& work) {
  Shape shape = x.shape();
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    x = work(reshape(x, AxisView(shape, axis).shape()), axis);
    shape[axis] = result[axis];
  }
  return x;
}

/// Broadcasts x to the target. The result may have any shape.
Var tiled_to(Var x, const Shape& target) {
  return axis_by_axis(x, target,
                      [&](Var part, int64_t axis) { return tile(part, {1, target[axis] / part.size(1), 1}); });
}

Var transpose_in_steps(Var x, const Ints& order) {
  // Axes that stay neighbours move as one.
  std::vector<Ints> runs;
  Ints large = sequence(0, x.rank());
  std::erase_if(large, [&](int64_t axis) { return x.size(axis) == 1; });
  for (const int64_t axis : order) {
    if (x.size(axis) == 1) continue;
    const int64_t index = std::ranges::find(large, axis) - large.begin();
    if (runs.empty() || runs.back().back() + 1 != index) runs.emplace_back();
    runs.back().push_back(index);
  }
  Ints stored = sequence(0, std::ssize(runs));
  std::ranges::sort(stored, {}, [&](int64_t run) { return runs[run].front(); });
  Shape shape;
  for (const int64_t run : stored) shape.push_back(element_count(permuted(x.shape(), permuted(large, runs[run]))));
  const Ints moves = inverse(stored);
  if (std::ssize(runs) <= most_transposed_axes(x) && is_fast_order(moves)) return transpose(reshape(x, shape), moves);

  // One transpose brings the last axis into place, behind all others. The next step then has one axis fewer to move.
  size_t last = moves.size() - 1;
  if (moves[last] == static_cast<int64_t>(last)) --last;
  const int64_t axis = moves[last];
  const auto end = static_cast<int64_t>(last) + 1;
  const Shape parts = {element_count(shape, 0, axis), shape[axis], element_count(shape, axis + 1, end),
                       element_count(shape, end, std::ssize(shape))};
  Ints remaining = sub_list(moves, 0, end - 1);
  for (int64_t& each : remaining) each -= each > axis ? 1 : 0;
  Shape rest = sub_list(shape, 0, end);
  rest.erase(rest.begin() + axis);
  const Var moved = reshape(swap_axes(reshape(x, parts), 1, 2), joined(rest, {parts[1] * parts[3]}));
  return transpose_in_steps(moved, joined(remaining, {end - 1}));
}

/// Merges neighbouring axes along which the same inputs broadcast. If too many remain, the first are tiled out.
Vars merge_broadcasts(Vars inputs, const Shape& result) {
  std::vector<Shape> shapes(inputs.size());
  std::vector<bool> previous;
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    if (result[axis] == 1) continue;
    std::vector<bool> repeats;
    for (const Var input : inputs) repeats.push_back(input.size(axis) == 1);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (repeats != previous) shapes[i].push_back(1);
      shapes[i].back() *= inputs[i].size(axis);
    }
    previous = repeats;
  }
  Shape whole;
  for (const Shape& shape : shapes) whole = broadcast(whole, shape);
  const int64_t merged = std::max<int64_t>(std::ssize(whole) - kMostAxes + 1, 1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Var& x = inputs[i];
    x = reshape(x, shapes[i]);
    if (merged == 1) continue;
    const Shape tail = sub_list(shapes[i], merged, x.rank());
    if (element_count(shapes[i], 0, merged) > 1) x = tiled_to(x, joined(sub_list(whole, 0, merged), tail));
    x = reshape(x, joined({-1}, tail));
  }
  return inputs;
}

Var reduce_by_runs(Var x, const Reduce& op) {
  Shape shape = x.shape();
  for (size_t i = 0; i < op.axes.size();) {
    const int64_t begin = op.axes[i];
    int64_t end = begin;
    for (; i < op.axes.size() && op.axes[i] == end; ++i) ++end;
    x = reduce(op.kind, reshape(x, {element_count(shape, 0, begin), element_count(shape, begin, end), -1}), {1});
    std::fill(shape.begin() + begin, shape.begin() + end, 1);
  }
  return x;
}

Vars flatten_batches(Vars inputs, const Shape& result) {
  const Shape batch = sub_list(result, 0, std::ssize(result) - 2);
  if (inputs[1].rank() == 2) {
    inputs[0] = merge_axes(inputs[0], 0, inputs[0].rank() - 1);
    return inputs;
  }
  for (size_t i = 0; i < 2; ++i) {
    const Shape target = joined(batch, {inputs[i].size(-2), inputs[i].size(-1)});
    inputs[i] = reshape(tiled_to(inputs[i], target), {-1, target[batch.size()], target.back()});
  }
  return inputs;
}

/// Computes the node at a lower rank. The results may have any shape, and the caller reshapes them.
Vars at_low_rank(const Node& node, Vars inputs, const Shape& result) {
  const Var x = inputs[0];
  Builder& builder = x.builder();
  if (is_elementwise(node.op)) return builder.add_node(node.op, merge_broadcasts(inputs, result));
  return std::visit(
      Overloaded{
          [&](const Transpose& op) -> Vars { return {transpose_in_steps(x, op.order)}; },
          [&](const Slice& op) -> Vars {
            return {axis_by_axis(x, result, [&](Var part, int64_t axis) {
              return narrow(part, 1, op.begin[axis], op.size[axis], op.step[axis]);
            })};
          },
          [&](const Tile& op) -> Vars {
            return {
                axis_by_axis(x, result, [&](Var part, int64_t axis) { return tile(part, {1, op.repeats[axis], 1}); })};
          },
          [&](const Pad& op) -> Vars {
            return {axis_by_axis(x, result, [&](Var part, int64_t axis) {
              return pad(part, {{0, op.before[axis], 0}, {0, op.after[axis], 0}, op.mode, op.value});
            })};
          },
          [&](const Gather& op) -> Vars { return {gather(around(x, op.axis), 1, reshape(inputs[1], {-1}))}; },
          [&](const Reduce& op) -> Vars { return {reduce_by_runs(x, op)}; },
          [&](const MatMul& op) { return builder.add_node(op, flatten_batches(inputs, result)); },
          [&]<class T>(T op) -> Vars {
            if constexpr (SpatialOp<T> || std::is_same_v<T, Reshape>) {
              return {};
            } else if constexpr (requires { op.axis; }) {
              for (Var& input : inputs) input = around(input, op.axis);
              op.axis = 1;
            } else {
              inputs[0] = merge_axes(x, 0, x.rank() - 1);
            }
            return builder.add_node(op, inputs);
          },
      },
      node.op);
}

}  // namespace

Graph lower_ranks(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const Shape& shape = graph.type(node.outputs[0]).shape;
    const int64_t most = node.as<Transpose>() != nullptr ? most_transposed_axes(inputs[0]) : kMostAxes;
    const bool has_scalar_index = node.as<Gather>() != nullptr && inputs[1].rank() == 0;
    if (std::max(inputs[0].rank(), std::ssize(shape)) <= most && !has_scalar_index) return {};
    Vars results = at_low_rank(node, inputs, shape);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<Encoding>& encoding = graph.type(node.outputs[i]).encoding;
      if (encoding && !results[i].encoding()) results[i].builder().set_encoding(results[i], encoding);
      results[i] = reshape(results[i], shape);
    }
    return results;
  });
}

Graph split_slow_transposes(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const auto* op = node.as<Transpose>();
    const Type& result = graph.type(node.outputs[0]);
    if (op == nullptr || is_fast_order(op->order) || inputs[0].encoding() != result.encoding) return {};
    return reshape(transpose_in_steps(inputs[0], op->order), result.shape);
  });
}

}  // namespace hexcast::passes
