#pragma once

#include <cstdint>
#include <span>
#include <string_view>

// These kernels loop over floats on the caller's thread. The output may alias an input.

namespace hexcast::kernels {

using UnaryKernel = void (*)(const float* x, int64_t count, float* y);

/// A step of 0 repeats one value.
using BinaryKernel = void (*)(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count, float* y);

/// Finds a kernel by PyTorch's name, such as "gelu" or "mul". Returns null if there is no such kernel.
UnaryKernel find_unary(std::string_view name);
BinaryKernel find_binary(std::string_view name);

void clamp(const float* x, int64_t count, float min, float max, float* y);

/// Rounds to the nearest multiple of `scale`, clamped between `lowest * scale` and `highest * scale`.
void round_to_grid(const float* x, int64_t count, float scale, float lowest, float highest, float* y);

/// Returns the sum of the squared errors of that rounding, each times its value's importance.
float rounding_error(std::span<const float> values, std::span<const float> importance, float step, float lowest,
                     float highest);

/// Transforms each run of `size` values in place, without normalizing. The size is a power of two.
void hadamard_transform(std::span<float> values, int64_t size);

struct Extremes {
  float min;
  float max;
};

/// Returns the extremes of the values whose magnitude is below `limit`, or {+inf, -inf} if there are none.
Extremes find_extremes(std::span<const float> values, float limit);
/// Finds the extremes in the same way over several rows, which start `stride` apart.
Extremes find_extremes(const float* values, int64_t length, int64_t rows, int64_t stride, float limit);

// Each of these handles one row.
void softmax(const float* x, int64_t count, bool log, float* y);
/// Computes a layer norm, or an RMS norm if `bias` is null.
void normalize(const float* x, int64_t count, const float* gain, const float* bias, float epsilon, float* y);
float sum(const float* x, int64_t count);

}  // namespace hexcast::kernels
