#include "hexcast/aten/ops/pooling.h"

namespace hexcast::aten {
namespace {

struct Sliding {
  explicit Sliding(Call& call)
      : axes(spatial_axes_of(call)),
        kernel(call.integers("kernel_size", axes, {})),
        stride(call.integers("stride", axes, kernel)),
        padding(call.integers("padding", axes, {0})),
        dilation(call.integers("dilation", axes, {1})),
        ceil_mode(call.flag("ceil_mode")) {}

  Var pool(Var x, Pool::Kind kind, bool count_padding) const {
    const Pool op = {kind,      with_height(kernel, 1), with_height(stride, 1), with_height(padding, 0),
                     ceil_mode, count_padding};
    return as_images(x, axes, [&](Var images) { return x.builder().add(op, {images}); });
  }

  std::vector<Windows> windows(Var x) const {
    std::vector<Windows> all(axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t size = x.size(axis - axes);
      const int64_t span = dilation[axis] * (kernel[axis] - 1) + 1;
      for (int64_t i = 0; i < pooled_size(size, span, stride[axis], padding[axis], ceil_mode); ++i) {
        Ints& window = all[axis].emplace_back();
        for (int64_t tap = 0; tap < kernel[axis]; ++tap) {
          const int64_t at = i * stride[axis] + tap * dilation[axis] - padding[axis];
          if (at >= 0 && at < size) window.push_back(at);
        }
        if (window.empty()) fail("has a window that lies wholly in the padding");
      }
    }
    return all;
  }

  int64_t axes;
  Ints kernel;
  Ints stride;
  Ints padding;
  Ints dilation;
  bool ceil_mode;
};

}  // namespace

// It reduces one axis at a time, the last axis first, so that a tie goes to the value that comes first in memory.
Vars maximum_of(Var x, const std::vector<Windows>& windows) {
  Builder& builder = x.builder();
  const Shape size = sub_list(x.shape(), x.rank() - std::ssize(windows), x.rank());
  Var indices = broadcast_to(reshape(indices_of(builder, sequence(0, element_count(size))), size), x.shape());
  for (int64_t axis = x.rank() - 1, i = std::ssize(windows) - 1; i >= 0; --axis, --i) {
    const auto longest = std::ssize(std::ranges::max(windows[i], {}, &Ints::size));
    Ints positions;
    for (const Ints& window : windows[i])
      positions = joined(joined(positions, window), Ints(longest - window.size(), window[0]));
    const AxisView view(x.shape(), axis);
    const auto spread = [&](Var each) {
      return reshape(gather(each, axis, indices_of(builder, positions)), {view.outer, -1, longest, view.inner});
    };
    const Shape shape = with_item(x.shape(), axis, std::ssize(windows[i]));
    const Var winners = builder.add(ArgReduce{true, 2}, {spread(x)});
    indices = reshape(builder.add(GatherElements{2}, {spread(indices), winners}), shape);
    x = reshape(reduce(Reduce::Kind::Max, spread(x), {2}), shape);
  }
  return {x, indices};
}

namespace {

/// Sums each window, with each of its positions multiplied by `weight(window)`.
template <class Weight>
Var sum_of(Var x, const std::vector<Windows>& windows, const Weight& weight) {
  for (int64_t i = 0; i < std::ssize(windows); ++i) {
    Taps taps;
    for (const Ints& window : windows[i]) {
      taps.emplace_back();
      for (const int64_t position : window) taps.back().push_back({position, weight(window)});
    }
    x = resample(x, i - std::ssize(windows), taps);
  }
  return x;
}

Results max_pool(Call& call) {
  const Sliding sliding(call);
  const Var x = call.self();
  Vars results = maximum_of(x, sliding.windows(x));
  if (sliding.dilation == Ints(sliding.axes, 1) && is_float(x.dtype()))
    results[0] = sliding.pool(x, Pool::Kind::Max, false);
  return results;
}

Results average_pool(Call& call) {
  const Sliding sliding(call);
  const bool count_padding = call.flag("count_include_pad", true);
  if (!call.has("divisor_override")) return sliding.pool(call.self(), Pool::Kind::Average, count_padding);
  return sum_of(call.self(), sliding.windows(call.self()), [](const Ints&) { return 1.0; }) /
         call.real("divisor_override");
}

template <Pool::Kind kKind>
Results adaptive_pool(Call& call) {
  const Var x = call.self();
  const int64_t axes = spatial_axes_of(call);
  const Shape output = call.integers("output_size", axes, {});
  std::vector<Windows> windows(axes);
  Ints kernel;
  bool divides = true;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t size = x.size(axis - axes);
    if (output[axis] <= 0) fail("needs positive output sizes");
    for (int64_t i = 0; i < output[axis]; ++i) {
      windows[axis].push_back(sequence(i * size / output[axis], divide_up((i + 1) * size, output[axis])));
    }
    kernel.push_back(size / output[axis]);
    divides = divides && size % output[axis] == 0;
  }

  constexpr bool kIsMax = kKind == Pool::Kind::Max;
  const auto share = [](const Ints& window) { return 1 / static_cast<double>(window.size()); };
  Vars results = kIsMax ? maximum_of(x, windows) : Vars{sum_of(x, windows, share)};
  if (element_count(output) == 1) {
    results[0] = reduce(kIsMax ? Reduce::Kind::Max : Reduce::Kind::Mean, x, sequence(-axes, 0));
  } else if (divides && element_count(kernel) > 1) {
    const Pool op = {kKind, with_height(kernel, 1), with_height(kernel, 1), with_height(Ints(axes, 0), 0)};
    results[0] = as_images(x, axes, [&](Var images) { return x.builder().add(op, {images}); });
  }
  return results;
}

Results max_unpool(Call& call) {
  call.ignore({"stride", "padding"});
  const Shape size = call.integers("output_size");
  const Shape batch = sub_list(call.self().shape(), 0, call.self().rank() - std::ssize(size));
  const auto planes = [&](std::string_view name) { return reshape(call.tensor(name), {element_count(batch), -1}); };
  const Var zeros = full(call.builder(), DType::F32, {element_count(batch), element_count(size)}, 0);
  return reshape(call.builder().add(ScatterElements{1}, {zeros, planes("indices"), planes("self")}),
                 joined(batch, size));
}

}  // namespace

Operators pooling_operators() {
  return {
      {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices",
       max_pool},
      {"avg_pool1d avg_pool2d avg_pool3d", average_pool},
      {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
       adaptive_pool<Pool::Kind::Average>},
      {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", adaptive_pool<Pool::Kind::Max>},
      {"max_unpool2d max_unpool3d", max_unpool},
  };
}

}  // namespace hexcast::aten
