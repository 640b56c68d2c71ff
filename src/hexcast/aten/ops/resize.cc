#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

enum class Method : uint8_t { Nearest, NearestExact, Linear, Cubic };

/// How one axis is resized. PyTorch computes positions in single precision for floats, and in double for bytes.
template <class Real>
struct Axis {
  int64_t from;
  int64_t to;
  /// The input distance between neighbouring outputs. A scale factor that the user gave overrides the sizes' ratio.
  Real step;

  bool follows_sizes() const { return step == static_cast<Real>(from) / static_cast<Real>(to); }
};

template <class Real>
std::vector<Axis<Real>> axes_of(Call& call, bool align_corners) {
  const int64_t count = spatial_axes_of(call);
  const Shape sizes = call.integers("output_size");
  std::vector<double> factors = call.reals("scale_factors");
  for (const std::string_view name : {"scales", "scales_d", "scales_h", "scales_w"}) {
    if (call.has(name)) factors.push_back(call.real(name));
  }
  std::vector<Axis<Real>> axes;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t from = call.self().size(i - count);
    const double factor = std::ssize(factors) == count ? factors[i] : 0;
    const int64_t to = i < std::ssize(sizes) ? sizes[i] : static_cast<int64_t>(static_cast<double>(from) * factor);
    if (to <= 0) fail("needs positive output sizes");
    Real step = factor > 0 ? static_cast<Real>(1 / factor) : static_cast<Real>(from) / static_cast<Real>(to);
    if (align_corners) step = to > 1 ? static_cast<Real>(from - 1) / static_cast<Real>(to - 1) : 0;
    axes.push_back({from, to, step});
  }
  return axes;
}

template <class Real>
std::vector<Tap> plain_taps(Method method, const Axis<Real>& axis, Real index, bool align_corners) {
  const auto inside = [&](Real at) { return std::clamp<int64_t>(static_cast<int64_t>(at), 0, axis.from - 1); };
  if (method == Method::Nearest) {
    const bool doubles = axis.to == 2 * axis.from;
    return {{inside(axis.to == axis.from ? index : index * (doubles ? 0.5F : axis.step)), 1}};
  }
  if (method == Method::NearestExact) return {{inside((index + 0.5F) * axis.step), 1}};
  if (axis.to == axis.from && method == Method::Linear) return {{inside(index), 1}};
  Real at = align_corners ? index * axis.step : (index + 0.5F) * axis.step - 0.5F;
  if (method == Method::Linear) at = std::max<Real>(at, 0);
  const Real low = std::floor(at);
  if (method == Method::Linear) return {{inside(low), 1 - (at - low)}, {inside(low + 1), at - low}};
  std::vector<Tap> taps;
  for (const Real each : {low - 1, low, low + 1, low + 2})
    taps.push_back({inside(each), cubic_weight(at - each, -0.75)});
  return taps;
}

/// When shrinking, the filter widens to cover all input positions.
template <class Real>
std::vector<Tap> antialiased_taps(Method method, const Axis<Real>& axis, Real index) {
  const double width = std::max<Real>(axis.step, 1);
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

template <class Real>
Taps taps_along(const Axis<Real>& axis, Method method, bool antialias, bool align_corners) {
  Taps taps;
  for (int64_t position = 0; position < axis.to; ++position) {
    const auto index = static_cast<Real>(position);
    taps.push_back(antialias ? antialiased_taps(method, axis, index) : plain_taps(method, axis, index, align_corners));
  }
  return taps;
}

/// Merges neighbouring taps with the same index. These arise where taps beyond the border are clamped to the border.
void merge_repeats(std::vector<Tap>& taps) {
  std::vector<Tap> merged;
  for (const Tap& tap : taps) {
    if (merged.empty() || merged.back().index != tap.index) merged.push_back({tap.index, 0});
    merged.back().weight += tap.weight;
  }
  taps = std::move(merged);
}

/// Resamples in PyTorch's fixed-point arithmetic: the weights have as many fractional bits as int16 allows, and the sum
/// is rounded to a byte. In floats, the NPU would round one pixel in ten the other way.
Var resample_bytes(Var x, int64_t axis, Taps taps) {
  constexpr int kMostBits = 22;
  double largest = 0;
  int64_t most = 1;
  for (std::vector<Tap>& each : taps) {
    merge_repeats(each);
    for (const Tap& tap : each) largest = std::max(largest, tap.weight);
    most = std::max(most, std::ssize(each));
  }
  int bits = 0;
  while (bits < kMostBits && std::round(std::ldexp(largest, bits + 1)) <= INT16_MAX) ++bits;
  const double one = std::ldexp(1, bits);

  Var sum = scalar_like(x, one / 2);
  for (int64_t k = 0; k < most; ++k) {
    Ints indices;
    std::vector<int32_t> weights;
    for (const std::vector<Tap>& each : taps) {
      const Tap tap = k < std::ssize(each) ? each[k] : Tap{0, 0};
      indices.push_back(tap.index);
      weights.push_back(static_cast<int32_t>(std::lround(tap.weight * one)));
    }
    const Shape shape = with_item(Ints(x.rank(), 1), resolve_axis(axis, x.rank()), std::ssize(taps));
    sum = sum + gather(x, axis, indices_of(x.builder(), indices)) * x.builder().constant(Tensor::of(shape, weights));
  }
  return clamp(apply(kFloorDiv, sum, one), 0, UINT8_MAX);
}

Var resize_bytes(Call& call, Method method, bool antialias, bool align_corners) {
  const std::vector<Axis<double>> axes = axes_of<double>(call, align_corners);
  Var x = cast(call.self(), DType::I32);
  for (int64_t i = std::ssize(axes) - 1; i >= 0; --i) {
    if (axes[i].to != axes[i].from)
      x = resample_bytes(x, i - std::ssize(axes), taps_along(axes[i], method, antialias, align_corners));
  }
  return x;
}

template <Method kMethod, bool kAntialias = false>
Results resize(Call& call) {
  const bool align_corners = call.flag("align_corners");
  if (call.self().dtype() == DType::U8 && (kMethod == Method::Linear || kMethod == Method::Cubic))
    return resize_bytes(call, kMethod, kAntialias, align_corners);
  const std::vector<Axis<float>> axes = axes_of<float>(call, align_corners);
  Var x = to_float(call.self());

  const auto suits_npu = [&](const Axis<float>& axis) {
    if (kMethod == Method::Nearest) return axis.to % axis.from == 0 && axis.follows_sizes();
    return kMethod == Method::Linear && !kAntialias && (align_corners || axis.follows_sizes());
  };
  if (axes.size() <= 2 && std::ranges::all_of(axes, suits_npu)) {
    Shape size;
    for (const Axis<float>& axis : axes) size.push_back(axis.to);
    const Resize op = {kMethod == Method::Nearest ? Resize::Mode::Nearest : Resize::Mode::Linear, with_height(size, 1),
                       align_corners};
    return as_images(x, std::ssize(axes), [&](Var images) { return x.builder().add(op, {images}); });
  }
  for (int64_t i = std::ssize(axes) - 1; i >= 0; --i)
    x = resample(x, i - std::ssize(axes), taps_along(axes[i], kMethod, kAntialias, align_corners));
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
