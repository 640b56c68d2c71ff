#include "hexcast/onnx/ops/sliding.h"

namespace hexcast::onnx {
namespace {

using aten::Windows;
using aten::with_height;

Ints spatial_axes(Var x) { return sequence(2, 2 + std::ssize(spatial_size(x))); }

class Pooling {
 public:
  Pooling(Call& call, Var x) : x_(x), sliding_(call, spatial_size(x), per_axis(call, "kernel_shape", x.rank() - 2, 1)) {
    const bool ceil_mode = call.flag("ceil_mode") && (sliding_.auto_pad.empty() || sliding_.auto_pad == "NOTSET");
    for (int64_t axis = 0; axis < sliding_.axes(); ++axis) counts_.push_back(sliding_.window_count(axis, ceil_mode));
  }

  /// Returns nothing if the IR's pool cannot place these windows. More padding at the end than at the start, as
  /// TensorFlow has it, is often the same as ceil mode.
  std::optional<Var> as_one_op(Pool::Kind kind, bool count_padding) const {
    const Sliding& s = sliding_;
    if (s.axes() > 3 || s.dilation != Ints(s.axes(), 1) || (count_padding && s.before != s.after)) return std::nullopt;
    for (const bool ceil_mode : {false, true}) {
      const auto fits = [&](int64_t axis) {
        return 2 * s.before[axis] <= s.kernel[axis] && s.size[axis] + 2 * s.before[axis] >= s.kernel[axis] &&
               pooled_size(s.size[axis], s.kernel[axis], s.stride[axis], s.before[axis], ceil_mode) == counts_[axis];
      };
      if (!std::ranges::all_of(sequence(0, s.axes()), fits)) continue;
      const Pool op = {
          kind, with_height(s.kernel, 1), with_height(s.stride, 1), with_height(s.before, 0), ceil_mode, count_padding};
      const auto pool = [&](Var images) { return images.builder().add(op, {images}); };
      return cast(aten::as_images(to_float(x_), s.axes(), pool), x_.dtype());
    }
    return std::nullopt;
  }

  /// The positions that each window covers within the input, or also within the padding.
  Windows windows(int64_t axis, bool with_padding = false) const {
    require_table({counts_[axis], sliding_.kernel[axis]});
    const int64_t first = with_padding ? -sliding_.before[axis] : 0;
    const int64_t end = sliding_.size[axis] + (with_padding ? sliding_.after[axis] : 0);
    Windows all;
    for (int64_t window = 0; window < counts_[axis]; ++window) {
      std::erase_if(all.emplace_back(sliding_.taps(axis, window)), [&](int64_t at) { return at < first || at >= end; });
      if (all.back().empty()) fail("has a window that lies wholly in the padding");
    }
    return all;
  }

  std::vector<Windows> all_windows() const {
    require_table(sliding_.size);
    std::vector<Windows> all;
    for (int64_t axis = 0; axis < sliding_.axes(); ++axis) all.push_back(windows(axis));
    return all;
  }

  /// Whether a dilated window reaches beyond the padding, as ceil mode allows.
  bool has_dilated_overhang() const {
    return std::ranges::any_of(sequence(0, sliding_.axes()), [&](int64_t axis) {
      return sliding_.dilation[axis] > 1 && counts_[axis] != sliding_.window_count(axis, false);
    });
  }

  enum class Divisor : uint8_t { One, Inside, WithPadding };

  Var sums(Var x, Divisor divisor) const {
    for (int64_t axis = 0; axis < sliding_.axes(); ++axis) {
      const Windows counted = windows(axis, divisor == Divisor::WithPadding);
      aten::Taps taps;
      for (const Ints& window : windows(axis)) {
        const double weight = divisor == Divisor::One ? 1 : 1 / static_cast<double>(counted[taps.size()].size());
        taps.emplace_back();
        for (const int64_t position : window) taps.back().push_back({position, weight});
      }
      x = aten::resample(x, axis + 2, taps);
    }
    return x;
  }

 private:
  Var x_;
  Sliding sliding_;
  Shape counts_;
};

/// ONNX counts an index through the whole tensor, and may count each plane column by column.
Var whole_indices(Var in_plane, Var x, bool by_columns) {
  const Shape size = spatial_size(x);
  if (by_columns) {
    const Ints order = sequence(0, std::ssize(size));
    const Tensor numbers = Tensor::of(Shape(size.rbegin(), size.rend()), sequence(0, element_count(size)));
    const Tensor table = numbers.transposed({order.rbegin(), order.rend()}).reshaped({numbers.size()});
    in_plane = gather(x.builder().constant(table), 0, in_plane);
  }
  const Var planes = counting(x.builder(), x.size(0) * x.size(1), 0, 1) * static_cast<double>(element_count(size));
  return in_plane + reshape(planes, joined({x.size(0), x.size(1)}, Ints(size.size(), 1)));
}

Results max_pool(Call& call) {
  const Var x = call.input(0);
  const Pooling pooling(call, x);
  const bool by_columns = call.flag("storage_order");
  const std::optional<Var> pooled = pooling.as_one_op(Pool::Kind::Max, false);
  if (pooled && !call.wants_output(1)) return *pooled;
  const Vars found = aten::maximum_of(x, pooling.all_windows());
  return Vars{pooled.value_or(found[0]), whole_indices(found[1], x, by_columns)};
}

Results lp_pool(Call& call) {
  const Var x = call.input(0);
  const auto order = static_cast<double>(call.positive("p", 2));
  return power(Pooling(call, x).sums(power(abs(x), order), Pooling::Divisor::One), 1 / order);
}

Results max_unpool(Call& call) {
  const Var x = call.input(0);
  const Sliding sliding(call, spatial_size(x), per_axis(call, "kernel_shape", x.rank() - 2, 1));
  Shape shape = sub_list(x.shape(), 0, 2);
  for (int64_t axis = 0; axis < sliding.axes(); ++axis) {
    shape.push_back((sliding.size[axis] - 1) * sliding.stride[axis] + sliding.kernel[axis] - sliding.before[axis] -
                    sliding.after[axis]);
  }
  // Up to its release 1.23, ONNX counts the indices in the shape that the kernel gives, and then pads the result.
  if (call.has_input(2) && fixed_shape(call, 2) != shape)
    fail(
        "has another output_shape than its kernel gives, on whose indices ONNX's releases disagree; use "
        "ScatterElements");
  const Var zeros = broadcast_to(scalar_like(x, 0), {element_count(shape)});
  return reshape(call.builder().add(ScatterElements{0}, {zeros, reshape(call.input(1), {-1}), reshape(x, {-1})}),
                 shape);
}

}  // namespace

Var average_pool(Call& call, Var x) {
  const Pooling pooling(call, x);
  const bool counts_padding = call.flag("count_include_pad");
  if (counts_padding && pooling.has_dilated_overhang())
    fail("has a dilated window beyond its padding, on whose divisor ONNX and ONNX Runtime disagree; pad the input");
  if (const std::optional<Var> pooled = pooling.as_one_op(Pool::Kind::Average, counts_padding)) return *pooled;
  return pooling.sums(x, counts_padding ? Pooling::Divisor::WithPadding : Pooling::Divisor::Inside);
}

Var global_average_pool(Var x) { return reduce(Reduce::Kind::Mean, x, spatial_axes(x)); }

Operators pooling_operators() {
  return {
      {"MaxPool", max_pool},
      {"AveragePool", [](Call& call) { return average_pool(call, call.input(0)); }},
      {"LpPool", lp_pool},
      {"GlobalAveragePool", [](Call& call) { return global_average_pool(call.input(0)); }},
      {"GlobalMaxPool",
       [](Call& call) { return reduce(Reduce::Kind::Max, call.input(0), spatial_axes(call.input(0))); }},
      {"GlobalLpPool",
       [](Call& call) {
         return aten::vector_norm(call.input(0), static_cast<double>(call.positive("p", 2)),
                                  spatial_axes(call.input(0)));
       }},
      {"MaxUnpool", max_unpool},
  };
}

}  // namespace hexcast::onnx
