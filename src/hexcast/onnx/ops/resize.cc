#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

using aten::Tap;
using aten::Taps;

/// How one axis is resized.
struct Stretch {
  int64_t from;
  int64_t to;
  double scale = 1;
  /// The region that is cropped, from 0 to 1.
  double start = 0;
  double end = 1;
};

/// Upsample, and Resize in opset 10, take only scales.
bool has_only_scales(const Call& call) { return call.op_type() == "Upsample" || call.opset() < 11; }

void stretch_to_sizes(Call& call, const Ints& axes, std::vector<Stretch>& stretches) {
  const Shape sizes = fixed_shape(call, 3);
  if (sizes.size() != axes.size()) fail("has {} for {} axes", count_of(sizes.size(), "size"), axes.size());
  std::vector<double> scales;
  for (size_t i = 0; i < axes.size(); ++i)
    scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(stretches[axes[i]].from));
  const std::string policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& each = stretches[axes[i]];
    each.scale = scales[i];
    if (policy != "stretch") each.scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
    each.to = policy == "stretch" ? sizes[i] : std::llround(each.scale * static_cast<double>(each.from));
  }
}

void stretch_by_scales(Call& call, const Ints& axes, std::vector<Stretch>& stretches) {
  call.ignore({"keep_aspect_ratio_policy"});
  const std::vector<float> scales =
      call.has("scales") ? call.reals("scales") : call.fixed(has_only_scales(call) ? 1 : 2).to_vector<float>();
  if (scales.size() != axes.size()) fail("has {} for {} axes", count_of(scales.size(), "scale"), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& each = stretches[axes[i]];
    // ONNX Runtime multiplies in float32, in which 0.7 times 10 is 7.
    const float size = scales[i] * static_cast<float>(each.from);
    if (!(size >= 1 && size <= static_cast<float>(kMostElements))) fail("has the scale {}", scales[i]);
    each.scale = scales[i];
    each.to = scales[i] == 1 ? each.from : static_cast<int64_t>(size);
  }
}

std::vector<Stretch> stretches_of(Call& call, bool crops) {
  const Var x = call.input(0);
  if (element_count(x.shape()) == 0) fail("cannot resize an empty tensor");
  std::vector<Stretch> stretches;
  for (const int64_t size : x.shape()) stretches.push_back({size, size});
  const Ints axes = resolve_axes(call.integers("axes", sequence(0, x.rank())), x.rank());
  if (call.has_filled_input(3)) {
    call.ignore_input(2);
    stretch_to_sizes(call, axes, stretches);
  } else {
    stretch_by_scales(call, axes, stretches);
  }
  call.ignore_input(1);
  const std::vector<double> region = crops ? call.fixed(1).to_vector<double>() : std::vector<double>();
  for (size_t i = 0; crops && i < axes.size(); ++i) {
    stretches.at(axes[i]).start = region.at(i);
    stretches.at(axes[i]).end = region.at(axes.size() + i);
  }
  return stretches;
}

class Resampler {
 public:
  explicit Resampler(Call& call)
      : mode_(call.choice("mode", {"nearest", "linear", "cubic", "bilinear"})),
        transform_(has_only_scales(call)
                       ? "asymmetric"
                       : call.choice("coordinate_transformation_mode",
                                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(has_only_scales(call)
                      ? "floor"
                      : call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        sharpness_(call.real("cubic_coeff_a", -0.75)),
        excludes_outside_(call.flag("exclude_outside")),
        antialiases_(call.flag("antialias")) {}

  bool crops() const { return transform_ == "tf_crop_and_resize"; }
  bool is_nearest() const { return mode_ == "nearest"; }

  /// Up to its release 1.23, ONNX aligns the corners to the size before it is rounded. ONNX Runtime and PyTorch do not.
  bool is_ambiguous(const Stretch& axis) const {
    constexpr double kSlack = 1e-3;
    const double unrounded = axis.scale * static_cast<double>(axis.from);
    return transform_ == "align_corners" && std::abs(unrounded - static_cast<double>(axis.to)) > kSlack;
  }

  /// The position in the input that an output index stands for.
  double source_of(const Stretch& axis, int64_t position) const {
    const auto index = static_cast<double>(position);
    const auto from = static_cast<double>(axis.from);
    const auto to = static_cast<double>(axis.to);
    if (transform_ == "asymmetric") return index / axis.scale;
    if (transform_ == "tf_half_pixel_for_nn") return (index + 0.5) / axis.scale;
    if (transform_ == "align_corners") return axis.to == 1 ? 0 : index * (from - 1) / (to - 1);
    if (crops()) return (axis.start + (axis.end - axis.start) * (axis.to == 1 ? 0.5 : index / (to - 1))) * (from - 1);
    if (transform_ == "pytorch_half_pixel" && axis.to == 1) return 0;
    const double offset = transform_ == "half_pixel_symmetric" ? (from - to / axis.scale) / 2 : 0;
    return offset + (index + 0.5) / axis.scale - 0.5;
  }

  Taps taps_along(const Stretch& axis) const {
    require_table({axis.to, antialiases_ ? 4 * divide_up(axis.from, axis.to) : 4});
    Taps taps;
    for (int64_t index = 0; index < axis.to; ++index) {
      const double source = source_of(axis, index);
      if (!std::isfinite(source)) fail("its region is not finite");
      taps.push_back(taps_at(axis, std::clamp(source, -1.0, static_cast<double>(axis.from))));
    }
    return taps;
  }

 private:
  double nearest_to(double source) const {
    // A position that is whole but for the error of a division must not round to its neighbour.
    constexpr double kSlack = 1e-6;
    if (rounding_ == "floor") return std::floor(source + kSlack);
    if (rounding_ == "ceil") return std::ceil(source - kSlack);
    return rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5 + kSlack) : std::ceil(source - 0.5 - kSlack);
  }

  std::vector<Tap> taps_at(const Stretch& axis, double source) const {
    const auto inside = [&](int64_t index) { return std::clamp<int64_t>(index, 0, axis.from - 1); };
    if (is_nearest()) return {{inside(std::llround(nearest_to(source))), 1}};
    const double narrowing = antialiases_ ? std::min(axis.scale, 1.0) : 1;
    const double reach = (mode_ == "cubic" ? 2 : 1) / narrowing;
    std::map<int64_t, double> weights;
    double total = 0;
    for (int64_t index = std::llround(std::floor(source - reach)) + 1; static_cast<double>(index) < source + reach;
         ++index) {
      if (excludes_outside_ && index != inside(index)) continue;
      const double distance = (static_cast<double>(index) - source) * narrowing;
      const double weight = mode_ == "cubic" ? cubic_weight(distance, sharpness_) : 1 - std::abs(distance);
      weights[inside(index)] += weight;
      total += weight;
    }
    std::vector<Tap> taps;
    for (const auto& [index, weight] : weights) {
      if (weight != 0) taps.push_back({index, weight / total});
    }
    return taps.empty() ? std::vector<Tap>{{0, 0}} : taps;
  }

  std::string mode_;
  std::string transform_;
  std::string rounding_;
  double sharpness_;
  bool excludes_outside_;
  bool antialiases_;
};

bool has_taps(const Resize& op, const Stretch& axis, const Taps& taps) {
  if (op.mode == Resize::Mode::Nearest && axis.to % axis.from != 0) return false;
  const auto agrees = [](const Resize::Blend& blend, const std::vector<Tap>& own) {
    constexpr double kTolerance = 1e-4;
    std::map<int64_t, double> gaps;
    gaps[blend.low] += 1 - blend.weight;
    gaps[blend.high] += blend.weight;
    for (const Tap& tap : own) gaps[tap.index] -= tap.weight;
    return std::ranges::all_of(gaps, [&](const auto& gap) { return std::abs(gap.second) < kTolerance; });
  };
  return std::ranges::equal(op.blends(axis.from, axis.to), taps, agrees);
}

/// Returns the result as one op, if the NPU's own resize has the same taps.
std::optional<Var> as_resize_op(Var x, const std::vector<Stretch>& stretches, const std::map<int64_t, Taps>& taps) {
  if (x.rank() < 3 || x.rank() > 4 || taps.empty() || taps.begin()->first < 2) return std::nullopt;
  const Shape size = {x.rank() == 4 ? stretches[2].to : 1, stretches.back().to};
  using enum Resize::Mode;
  for (const Resize& op : {Resize{Nearest, size}, Resize{Linear, size, false}, Resize{Linear, size, true}}) {
    const auto agrees = [&](const auto& each) { return has_taps(op, stretches[each.first], each.second); };
    if (std::ranges::all_of(taps, agrees))
      return aten::as_images(x, x.rank() - 2, [&](Var images) { return x.builder().add(op, {images}); });
  }
  return std::nullopt;
}

Var with_extrapolation(Var x, const Resampler& resampler, const std::vector<Stretch>& stretches, double value) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Stretch& stretch = stretches[axis];
    std::vector<uint8_t> is_outside;
    for (int64_t index = 0; index < stretch.to; ++index) {
      const double source = resampler.source_of(stretch, index);
      is_outside.push_back(source < 0 || source > static_cast<double>(stretch.from - 1) + 1e-6 ? 1 : 0);
    }
    if (std::ranges::count(is_outside, 1) == 0) continue;
    const Tensor mask = Tensor::of(with_item(Ints(x.rank(), 1), axis, stretch.to), is_outside).to(DType::Bool);
    x = fill_where(x, x.builder().constant(mask), value);
  }
  return x;
}

Results resize(Call& call) {
  const Resampler resampler(call);
  const std::vector<Stretch> stretches = stretches_of(call, resampler.crops());
  const DType dtype = call.input(0).dtype();
  Var x = resampler.is_nearest() && size_of(dtype) > 1 ? call.input(0) : call.floats(0);
  std::map<int64_t, Taps> taps;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Stretch& each = stretches[axis];
    if (each.to < 1) fail("needs positive sizes");
    if (resampler.is_ambiguous(each) && call.scope().producer() != "pytorch")
      fail("aligns corners with a scale that gives no whole size, on which ONNX's releases disagree; give it sizes");
    if (each.to != each.from || each.scale != 1 || each.start != 0 || each.end != 1)
      taps[axis] = resampler.taps_along(each);
  }
  if (const std::optional<Var> resized = is_float(x.dtype()) ? as_resize_op(x, stretches, taps) : std::nullopt) {
    x = *resized;
  } else {
    for (auto each = taps.rbegin(); each != taps.rend(); ++each) x = aten::resample(x, each->first, each->second);
  }
  const double outside = call.real("extrapolation_value", 0);
  if (resampler.crops()) x = with_extrapolation(x, resampler, stretches, outside);
  if (!is_float(dtype) && !resampler.is_nearest()) fail("hexcast interpolates only floats; cast the input to float32");
  return cast(x, dtype);
}

Results grid_sample(Call& call) {
  const std::string mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  GridSample op = {GridSample::Mode::Linear, GridSample::Outside::Zeros, call.flag("align_corners")};
  if (mode == "nearest") op.mode = GridSample::Mode::Nearest;
  if (mode.ends_with("cubic")) op.mode = GridSample::Mode::Cubic;
  if (padding == "border") op.outside = GridSample::Outside::Border;
  if (padding == "reflection") op.outside = GridSample::Outside::Reflection;
  return call.builder().add(op, {call.input(0), call.input(1)});
}

Results affine_grid(Call& call) {
  const Shape size = fixed_shape(call, 1);
  if ((size.size() != 4 && size.size() != 5) || element_count(size) == 0)
    fail("needs a size of 4 or 5 positive numbers");
  require_table(sub_list(size, 2, std::ssize(size)));
  return call.aten("aten.affine_grid_generator",
                   {{"theta", call.input(0, 3)}, {"size", size}, {"align_corners", call.integer("align_corners", 0)}});
}

Results roi_align(Call& call) {
  call.choice("mode", {"avg"});
  const std::string transform = call.text("coordinate_transformation_mode", call.opset() < 16 ? "" : "half_pixel");
  const int64_t height = call.positive("output_height", 1);
  const int64_t width = call.positive("output_width", 1);
  const int64_t samples = call.integer("sampling_ratio", 0);
  const Var x = call.input(0, 4);
  for (const int64_t count : {height, width, samples, x.size(0), x.size(2), x.size(3)}) require_table({count});
  return call.aten("torchvision.roi_align", {{"input", x},
                                             {"rois", concat({unsqueeze(call.floats(2), 1), call.input(1, 2)}, 1)},
                                             {"spatial_scale", call.real("spatial_scale", 1)},
                                             {"pooled_height", height},
                                             {"pooled_width", width},
                                             {"sampling_ratio", samples},
                                             {"aligned", int64_t{transform == "half_pixel" ? 1 : 0}}});
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize Upsample", resize},
      {"GridSample com.microsoft.GridSample", grid_sample},
      {"AffineGrid", affine_grid},
      {"RoiAlign", roi_align},
  };
}

}  // namespace hexcast::onnx
