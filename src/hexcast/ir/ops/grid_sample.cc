#include "hexcast/ir/ops/grid_sample.h"

#include <cmath>

#include "hexcast/base/parallel.h"
#include "hexcast/ir/ops/checks.h"

namespace hexcast::ir {
namespace {

struct Tap {
  int64_t index;
  double weight;
};

double bring_inside(const GridSample& op, double at, double size) {
  if (op.outside == GridSample::Outside::Zeros) return at;
  if (op.outside == GridSample::Outside::Reflection) {
    const double low = op.align_corners ? 0 : -0.5;
    const double span = op.align_corners ? size - 1 : size;
    const double phase = span > 0 ? std::fmod(std::abs(at - low), 2 * span) : 0;
    at = low + (phase > span ? 2 * span - phase : phase);
  }
  return std::clamp(at, 0.0, size - 1);
}

/// Returns the interpolation taps for a position along one axis. Taps outside the tensor are left out.
std::vector<Tap> taps_for(const GridSample& op, float position, int64_t count) {
  const auto size = static_cast<float>(count);
  const double at = op.align_corners ? (position + 1) / 2 * (size - 1) : ((position + 1) * size - 1) / 2;
  std::vector<Tap> taps;
  const auto add = [&](double index, double weight) {
    if (index >= 0 && index < size) taps.push_back({static_cast<int64_t>(index), weight});
  };
  const double inside = bring_inside(op, at, size);
  if (op.mode == GridSample::Mode::Nearest) {
    add(std::rint(inside), 1);
  } else if (op.mode == GridSample::Mode::Linear) {
    add(std::floor(inside), 1 - (inside - std::floor(inside)));
    add(std::floor(inside) + 1, inside - std::floor(inside));
  } else {
    for (int step = -1; step <= 2; ++step) {
      const double index = std::floor(at) + step;
      add(bring_inside(op, index, size), cubic_weight(at - index, -0.75));
    }
  }
  return taps;
}

}  // namespace

double cubic_weight(double distance, double sharpness) {
  const double x = std::abs(distance);
  if (x <= 1) return ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * sharpness : 0;
}

Types GridSample::infer(const Types& inputs) {
  require_inputs(inputs, 2, 2);
  require_floats(inputs);
  const Shape& x = inputs[0].shape;
  const Shape& grid = inputs[1].shape;
  const int64_t rank = inputs[0].rank();
  require(rank == 4 || rank == 5, "an input of rank 4 or 5");
  require(grid.size() == x.size() && grid[0] == x[0] && grid.back() == rank - 2, "a grid that fits the input");
  return {{DType::F32, joined({x[0], x[1]}, sub_list(grid, 1, rank - 1))}};
}

void GridSample::evaluate(const Tensors& inputs, Tensors& outputs) const {
  const Shape size = sub_list(inputs[0].shape(), 2, inputs[0].rank());
  const auto axes = std::ssize(size);
  const int64_t channels = inputs[0].shape()[1];
  const int64_t pixels = element_count(size);
  const int64_t points = element_count(outputs[0].shape(), 2, outputs[0].rank());
  const std::span<const float> x = inputs[0].values<float>();
  const std::span<float> y = outputs[0].mutable_values<float>();

  parallel_for(inputs[0].shape()[0] * points, grain_for(16 * channels), [&](int64_t begin, int64_t end) {
    for (int64_t point = begin; point < end; ++point) {
      std::vector<Tap> corners = {{0, 1}};
      for (int64_t axis = 0; axis < axes; ++axis) {
        std::vector<Tap> finer;
        for (const Tap& tap : taps_for(*this, inputs[1].values<float>()[(point + 1) * axes - 1 - axis], size[axis])) {
          for (const Tap& corner : corners)
            finer.push_back({corner.index * size[axis] + tap.index, corner.weight * tap.weight});
        }
        corners = std::move(finer);
      }
      for (int64_t plane = point / points * channels; plane < (point / points + 1) * channels; ++plane) {
        double sum = 0;
        for (const Tap& corner : corners) sum += x[plane * pixels + corner.index] * corner.weight;
        y[plane * points + point % points] = static_cast<float>(sum);
      }
    }
  });
}

}  // namespace hexcast::ir
