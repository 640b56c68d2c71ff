#include "hexcast/kernels/depthwise.h"

#include <algorithm>
#include <span>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/depthwise.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

/// Neighbouring windows share the load of each weight, and hide the latency of a multiply-add.
constexpr int kWindowsAtOnce = 6;

struct Tap {
  /// The tap's offset in x and its pixel in the line, for the line's first window. Both may point into the padding.
  int64_t offset;
  int64_t column;
  const float* weights;
};

struct Line {
  const float* x;
  int64_t channels;
  /// The distance in x from one window to the next, in elements.
  int64_t step;
  Epilogue epilogue;
  float* y;
  /// The offset of the line in y.
  int64_t offset;
};

template <int kWindows>
HWY_INLINE void convolve_channels(const Line& line, std::span<const Tap> taps, int64_t window, int64_t channel,
                                  int64_t remaining) {
  Vector sums[kWindows];
#pragma GCC unroll 6
  for (Vector& sum : sums) sum = splat(0);
  const int64_t first = window * line.step + channel;
  for (const Tap& tap : taps) {
    const Vector weight = load(tap.weights + channel, remaining);
    const float* pixels = line.x + (tap.offset + first);
#pragma GCC unroll 6
    for (int i = 0; i < kWindows; ++i) sums[i] = hn::MulAdd(load(pixels + i * line.step, remaining), weight, sums[i]);
  }
#pragma GCC unroll 6
  for (int i = 0; i < kWindows; ++i)
    finish(sums[i], line.epilogue, line.y, line.offset + (window + i) * line.channels + channel, channel, remaining);
}

/// Takes the line by value, so that the compiler knows that no store can change it.
template <int kWindows>
void convolve_windows(const Line line, std::span<const Tap> taps, int64_t window) {
  int64_t channel = 0;
  for (; channel + kLanes <= line.channels; channel += kLanes)
    convolve_channels<kWindows>(line, taps, window, channel, kLanes);
  if (channel < line.channels) convolve_channels<kWindows>(line, taps, window, channel, line.channels - channel);
}

/// Lists the taps whose input lines lie outside the padding. A line runs along the last spatial axis.
void list_taps(const WindowShape& shape, const float* weights, int64_t output_line, std::vector<Tap>& taps) {
  const int64_t last = std::ssize(shape.kernel) - 1;
  const int64_t width = shape.kernel[last];
  taps.clear();
  for (int64_t kernel_line = 0; kernel_line < element_count(shape.kernel, 0, last); ++kernel_line) {
    int64_t position = output_line;
    int64_t tap = kernel_line;
    int64_t offset = 0;
    int64_t stride = shape.input_size[last] * shape.channels;
    bool is_inside = true;
    for (int64_t axis = last - 1; axis >= 0; --axis) {
      const int64_t at = position % shape.output_size[axis] * shape.stride[axis] +
                         tap % shape.kernel[axis] * shape.dilation[axis] - shape.padding[axis];
      is_inside = is_inside && at >= 0 && at < shape.input_size[axis];
      offset += at * stride;
      stride *= shape.input_size[axis];
      position /= shape.output_size[axis];
      tap /= shape.kernel[axis];
    }
    for (int64_t i = 0; i < width && is_inside; ++i) {
      const int64_t column = i * shape.dilation[last] - shape.padding[last];
      taps.push_back({position * stride + offset + column * shape.channels, column,
                      weights + (kernel_line * width + i) * shape.channels});
    }
  }
}

void convolve_lines(const WindowShape& shape, const float* x, const float* weights, const Epilogue& epilogue, float* y,
                    int64_t begin, int64_t end) {
  const int64_t stride = shape.stride.back();
  const int64_t windows = shape.output_size.back();
  const int64_t reach = (shape.kernel.back() - 1) * shape.dilation.back() - shape.padding.back();
  const auto is_inside = [&](int64_t column) { return column >= 0 && column < shape.input_size.back(); };
  const auto are_inside = [&](int64_t first, int64_t count) {
    return first + count <= windows && is_inside(first * stride - shape.padding.back()) &&
           is_inside((first + count - 1) * stride + reach);
  };
  thread_local std::vector<Tap> taps;
  thread_local std::vector<Tap> some_taps;
  for (int64_t index = begin; index < end; ++index) {
    list_taps(shape, weights, index, taps);
    const Line line = {x, shape.channels, stride * shape.channels, epilogue, y, index * windows * shape.channels};
    for (int64_t window = 0; window < windows;) {
      if (are_inside(window, kWindowsAtOnce)) {
        convolve_windows<kWindowsAtOnce>(line, taps, window);
        window += kWindowsAtOnce;
      } else if (are_inside(window, 2)) {
        convolve_windows<2>(line, taps, window);
        window += 2;
      } else {
        some_taps.clear();
        std::ranges::copy_if(taps, std::back_inserter(some_taps),
                             [&](const Tap& tap) { return is_inside(window * stride + tap.column); });
        convolve_windows<1>(line, some_taps, window++);
      }
    }
  }
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {

void convolve_depthwise(const WindowShape& shape, const float* x, const float* weights, const Epilogue& epilogue,
                        float* y) {
  const int64_t lines = shape.batch * element_count(shape.output_size, 0, std::ssize(shape.output_size) - 1);
  const int64_t line_length = shape.output_size.back() * shape.channels;
  parallel_for(lines, grain_for(line_length * element_count(shape.kernel) / 2), [&](int64_t begin, int64_t end) {
    HEXCAST_DISPATCH(convolve_lines)(shape, x, weights, epilogue, y, begin, end);
    epilogue.show(y + begin * line_length, (end - begin) * line_length);
  });
}

}  // namespace hexcast::kernels
#endif
