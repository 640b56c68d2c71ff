#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// One input position that each point of the grid reads, and its interpolation weight.
struct Corner {
  Var index;
  Var weight;
};

Var bring_inside(const GridSample& op, Var at, double size) {
  if (op.outside == GridSample::Outside::Zeros) return at;
  const double low = op.align_corners ? 0 : -0.5;
  const double span = op.align_corners ? size - 1 : size;
  if (op.outside == GridSample::Outside::Reflection && span > 0) {
    const Var nearest_period = apply(kRound, (at - low) / (2 * span)) * (2 * span);
    at = apply(kAbs, at - low - nearest_period) + low;
  }
  return clamp(at, 0, size - 1);
}

std::vector<Corner> corners_along(const GridSample& op, Var position, int64_t count) {
  const auto size = static_cast<double>(count);
  const Var at = bring_inside(op, position * ((op.align_corners ? size - 1 : size) / 2) + (size - 1) / 2, size);
  const auto corner = [&](Var whole, Var weight) -> Corner {
    const Var index = cast(whole, DType::I64);
    const Var inside = clamp(index, 0, size - 1);
    return {inside, where(apply(kEqual, index, inside), weight, scalar_like(at, 0))};
  };
  if (op.mode == GridSample::Mode::Nearest) return {corner(apply(kRound, at), scalar_like(at, 1))};
  const Var low = apply(kFloor, at);
  return {corner(low, 1 - (at - low)), corner(low + 1, at - low)};
}

Var sample_by_gathering(const GridSample& op, Var x, Var grid) {
  const int64_t axes = x.rank() - 2;
  const Var points = reshape(grid, {x.size(0), -1, axes});
  const Var batch = reshape(indices_of(x.builder(), sequence(0, x.size(0))), {-1, 1, 1});
  std::vector<Corner> corners = {{batch, scalar_like(x, 1)}};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t size = x.size(axis + 2);
    std::vector<Corner> longer;
    for (const Corner& next : corners_along(op, narrow(points, 2, axes - 1 - axis, 1), size)) {
      for (const Corner& each : corners) {
        longer.push_back({each.index * static_cast<double>(size) + next.index, each.weight * next.weight});
      }
    }
    corners = std::move(longer);
  }
  const Var pixels = reshape(move_axis(x, 1, -1), {-1, x.size(1)});
  Var sum = scalar_like(x, 0);
  for (const Corner& each : corners) sum = sum + gather(pixels, 0, squeeze(each.index, 2)) * each.weight;
  return move_axis(reshape(sum, with_item(grid.shape(), axes + 1, x.size(1))), -1, 1);
}

}  // namespace

Graph expand_grid_samples(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Vars& inputs) -> Replacement {
    const auto* op = node.as<GridSample>();
    if (op == nullptr || op->mode == GridSample::Mode::Cubic) return {};
    // The NPU has no 3-D grid sample in fp16.
    return inputs[0].rank() == 5 ? sample_by_gathering(*op, inputs[0], inputs[1]) : Replacement();
  });
}

}  // namespace hexcast::passes
