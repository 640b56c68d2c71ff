#include "hexcast/kernels/windows.h"

#include <algorithm>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/scratch.h"

namespace hexcast::kernels {
namespace {

/// Returns the offset index · steps for every index of `shape`, in row-major order.
Ints offsets_of(const Shape& shape, const Ints& steps) {
  Ints offsets = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Ints finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(offset + i * steps[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

}  // namespace

Windows::Windows(WindowShape shape) : shape_(std::move(shape)), padded_shape_{shape_.batch} {
  const auto axes = std::ssize(shape_.kernel);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t last_start = (shape_.output_size[axis] - 1) * shape_.stride[axis];
    const int64_t reach = last_start + (shape_.kernel[axis] - 1) * shape_.dilation[axis] + 1;
    padded_shape_.push_back(std::max(reach, shape_.padding[axis] + shape_.input_size[axis]));
  }
  padded_shape_.push_back(shape_.channels);
  padded_strides_ = dense_strides(padded_shape_);

  Ints window_steps = {padded_strides_[0]};
  Ints tap_steps;
  for (int64_t axis = 0; axis < axes; ++axis) {
    window_steps.push_back(step(axis) * shape_.stride[axis]);
    tap_steps.push_back(step(axis) * shape_.dilation[axis]);
  }
  starts_ = offsets_of(joined({shape_.batch}, shape_.output_size), window_steps);
  taps_ = offsets_of(shape_.kernel, tap_steps);
}

Ints Windows::segments(int64_t groups) const {
  const int64_t adjacent_taps = groups == 1 && shape_.dilation.back() == 1 ? shape_.kernel.back() : 1;
  Ints offsets;
  for (size_t tap = 0; tap < taps_.size(); tap += adjacent_taps) offsets.push_back(taps_[tap]);
  return offsets;
}

const float* Windows::pad(const float* x, float value) const {
  const auto axes = std::ssize(shape_.kernel);
  if (sub_list(padded_shape_, 1, axes + 1) == shape_.input_size) return x;
  thread_local Scratch scratch;
  float* const padded = scratch.floats(element_count(padded_shape_));

  const int64_t line_length = padded_shape_[axes] * shape_.channels;
  const int64_t margin = shape_.padding.back() * shape_.channels;
  const int64_t filled = shape_.input_size.back() * shape_.channels;
  // Returns the line of the input that a padded line holds, or -1 if the line is all padding.
  const auto source_line = [&](int64_t line) -> int64_t {
    int64_t source = 0;
    int64_t lines = 1;
    for (int64_t axis = axes - 2; axis >= 0; --axis) {
      const int64_t at = line % padded_shape_[axis + 1] - shape_.padding[axis];
      if (at < 0 || at >= shape_.input_size[axis]) return -1;
      source += at * lines;
      lines *= shape_.input_size[axis];
      line /= padded_shape_[axis + 1];
    }
    return source + line * lines;
  };
  parallel_for(element_count(padded_shape_, 0, axes), grain_for(line_length), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      float* to = padded + line * line_length;
      if (const int64_t source = source_line(line); source >= 0) {
        to = std::copy_n(x + source * filled, filled, std::fill_n(to, margin, value));
      }
      std::fill(to, padded + (line + 1) * line_length, value);
    }
  });
  return padded;
}

}  // namespace hexcast::kernels
