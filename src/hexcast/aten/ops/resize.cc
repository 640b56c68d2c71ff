#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

enum class Method : uint8_t { Nearest, NearestExact, Linear, Cubic };

/// How one axis is resized. Positions are computed in single precision, as PyTorch does.
struct Axis {
  int64_t from;
  int64_t to;
  /// Input positions for each output position. A scale factor that the user gave overrides the sizes' ratio.
  float step;

  bool follows_sizes() const { return step == static_cast<float>(from) / static_cast<float>(to); }
};

std::vector<Axis> axes_of(Call& call, bool align_corners) {
  const int64_t count = spatial_axes_of(call);
  const Shape sizes = call.integers("output_size");
  std::vector<double> factors = call.reals("scale_factors");
  for (const std::string_view name : {"scales", "scales_d", "scales_h", "scales_w"}) {
    if (call.has(name)) factors.push_back(call.real(name));
  }
  std::vector<Axis> axes;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t from = call.self().size(i - count);
    const double factor = std::ssize(factors) == count ? factors[i] : 0;
    const int64_t to = i < std::ssize(sizes) ? sizes[i] : static_cast<int64_t>(static_cast<double>(from) * factor);
    if (to <= 0) fail("needs positive output sizes");
    float step = factor > 0 ? static_cast<float>(1 / factor) : static_cast<float>(from) / static_cast<float>(to);
    if (align_corners) step = to > 1 ? static_cast<float>(from - 1) / static_cast<float>(to - 1) : 0;
    axes.push_back({from, to, step});
  }
  return axes;
}

std::vector<Tap> plain_taps(Method method, const Axis& axis, float index, bool align_corners) {
  const auto inside = [&](float at) { return std::clamp<int64_t>(static_cast<int64_t>(at), 0, axis.from - 1); };
  if (method == Method::Nearest) {
    const bool doubles = axis.to == 2 * axis.from;
    return {{inside(axis.to == axis.from ? index : index * (doubles ? 0.5F : axis.step)), 1}};
  }
  if (method == Method::NearestExact) return {{inside((index + 0.5F) * axis.step), 1}};
  if (axis.to == axis.from && method == Method::Linear) return {{inside(index), 1}};
  float at = align_corners ? index * axis.step : (index + 0.5F) * axis.step - 0.5F;
  if (method == Method::Linear) at = std::max(at, 0.0F);
  const float low = std::floor(at);
  if (method == Method::Linear) return {{inside(low), 1 - (at - low)}, {inside(low + 1), at - low}};
  std::vector<Tap> taps;
  for (const float each : {low - 1, low, low + 1, low + 2})
    taps.push_back({inside(each), cubic_weight(at - each, -0.75)});
  return taps;
}

/// When shrinking, the filter widens to cover all input positions.
std::vector<Tap> antialiased_taps(Method method, const Axis& axis, float index) {
  const double width = std::max(axis.step, 1.0F);
  const double support = width * (method == Method::Cubic ? 2 : 1);
  const double centre = axis.step * (index + 0.5);
  const int64_t end = std::min(static_cast<int64_t>(std::floor(centre + support + 0.5)), axis.from);
  std::vector<Tap> taps;
  double total = 0;
  for (auto at = std::max<int64_t>(static_cast<int64_t>(std::floor(centre - support + 0.5)), 0); at < end; ++at) {
    const double distance = (static_cast<double>(at) + 0.5 - centre) / width;
    taps.push_back(
        {at, method == Method::Cubic ? cubic_weight(distance, -0.5) : std::max(1 - std::abs(distance), 0.0)});
    total += taps.back().weight;
  }
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

template <Method kMethod, bool kAntialias = false>
Results resize(Call& call) {
  const bool align_corners = call.flag("align_corners");
  const std::vector<Axis> axes = axes_of(call, align_corners);
  Var x = to_float(call.self());

  const auto suits_npu = [&](const Axis& axis) {
    if (kMethod == Method::Nearest) return axis.to % axis.from == 0 && axis.follows_sizes();
    return kMethod == Method::Linear && !kAntialias && (align_corners || axis.follows_sizes());
  };
  if (axes.size() <= 2 && std::ranges::all_of(axes, suits_npu)) {
    Shape size;
    for (const Axis& axis : axes) size.push_back(axis.to);
    const Resize op = {kMethod == Method::Nearest ? Resize::Mode::Nearest : Resize::Mode::Linear, with_height(size, 1),
                       align_corners};
    return as_pictures(x, std::ssize(axes), [&](Var pictures) { return x.builder().add(op, {pictures}); });
  }
  for (int64_t i = std::ssize(axes) - 1; i >= 0; --i) {
    Taps taps;
    for (int64_t position = 0; position < axes[i].to; ++position) {
      const auto index = static_cast<float>(position);
      taps.push_back(kAntialias ? antialiased_taps(kMethod, axes[i], index)
                                : plain_taps(kMethod, axes[i], index, align_corners));
    }
    x = resample(x, i - std::ssize(axes), taps);
  }
  return x;
}

Results grid_sample(Call& call) {
  const int64_t mode = call.integer("interpolation_mode");
  const int64_t outside = call.integer("padding_mode");
  if (std::min(mode, outside) < 0 || std::max(mode, outside) > 2) fail("has an unknown mode");
  const GridSample op = {static_cast<GridSample::Mode>(mode), static_cast<GridSample::Outside>(outside),
                         call.flag("align_corners")};
  return call.builder().add(op, {call.self(), call.tensor("grid")});
}

Results affine_grid(Call& call) {
  const Shape full_size = call.integers("size");
  const Shape size = sub_list(full_size, 2, std::ssize(full_size));
  const bool align_corners = call.flag("align_corners");
  std::vector<float> points;
  Ints index(size.size(), 0);
  do {
    for (int64_t axis = std::ssize(size) - 1; axis >= 0; --axis) {
      const int64_t span = align_corners ? std::max<int64_t>(size[axis] - 1, 1) : size[axis];
      points.push_back(static_cast<float>(2 * index[axis] + 1 - size[axis]) / static_cast<float>(span));
    }
    points.push_back(1);
  } while (next_index(index, size));
  const Var base = call.builder().constant(Tensor::of({element_count(size), std::ssize(size) + 1}, points));
  return reshape(matmul(base, swap_axes(call.self(), 1, 2)),
                 joined(joined({full_size.at(0)}, size), {std::ssize(size)}));
}

}  // namespace

Operators resize_operators() {
  return {
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", resize<Method::Nearest>},
      {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", resize<Method::NearestExact>},
      {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", resize<Method::Linear>},
      {"upsample_bicubic2d", resize<Method::Cubic>},
      {"_upsample_bilinear2d_aa", resize<Method::Linear, true>},
      {"_upsample_bicubic2d_aa", resize<Method::Cubic, true>},
      {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample},
      {"affine_grid_generator", affine_grid},
  };
}

}  // namespace hexcast::aten
