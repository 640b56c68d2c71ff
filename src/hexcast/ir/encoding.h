#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hexcast/base/tensor.h"

namespace hexcast::ir {

/// The integers that a quantized tensor may hold.
struct Grid {
  DType storage = DType::U8;
  int32_t min = 0;
  int32_t max = 255;

  /// 4 for -7..7, whatever the storage.
  int bits() const;
  bool operator==(const Grid&) const = default;
};

/// real = (integer - zero point) * scale, with one scale for the tensor or one for each index along `axis`.
struct Encoding {
  Grid grid;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  std::optional<int64_t> axis = std::nullopt;

  float scale() const { return scales.front(); }
  int32_t zero_point() const { return zero_points.front(); }
  /// The real values at the ends of a per-tensor grid.
  double lowest() const;
  double highest() const;
  bool operator==(const Encoding&) const = default;
};

inline constexpr Grid kUnsigned8 = {DType::U8, 0, 255};
inline constexpr Grid kUnsigned16 = {DType::U16, 0, 65535};
inline constexpr Grid kSigned4 = {DType::I8, -8, 7};
inline constexpr Grid kSigned8 = {DType::I8, -127, 127};
inline constexpr Grid kSigned32 = {DType::I32, INT32_MIN, INT32_MAX};

/// Blockwise 4-bit weights (LPBQ). In each block of input channels, the integers are those of kSigned4 times one
/// multiple from 1 to 16. So they are ordinary 8-bit weights too, to whoever does not look for the blocks.
inline constexpr int kMostBlockMultiple = 16;
inline constexpr Grid kBlockwise4 = {DType::I8, kSigned4.min * kMostBlockMultiple, kSigned4.max * kMostBlockMultiple};
/// The NPU miscomputes most other sizes, and layers whose inputs are no multiple of this.
inline constexpr int64_t kBlockSize = 32;

/// The NPU miscomputes products whose 16-bit second operand lies above this.
inline constexpr int32_t kLargestFactor16 = 32639;

struct Range {
  double min = 0;
  double max = 0;

  double magnitude() const { return std::max(-min, max); }
};

/// The least range that holds both.
inline Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

/// Of the finite values, and zero.
Range range_of(std::span<const float> values);

/// The finest encoding that holds the range, and zero exactly.
Encoding fit_range(Range range, const Grid& grid, double least_scale = 0);

/// With zero in the middle of the grid, and the magnitude at most `reach` steps from it.
Encoding fit_symmetric(double magnitude, const Grid& grid, int32_t reach, double least_scale = 0);

/// Rounds as PyTorch's quantize operators do: times the scale's reciprocal, ties to even, then clamped.
Tensor quantize(const Tensor& reals, const Encoding& encoding);
Tensor dequantize(const Tensor& integers, const Encoding& encoding);

/// The integers for `reals`, which suit `fitted`, in an encoding that may have coarser scales. Blockwise weights keep
/// their form: a channel with a coarser scale gets smaller multiples.
Tensor round_to_scales(const Tensor& reals, const Encoding& fitted, const Encoding& encoding);

inline constexpr float kLargestHalf = 65504;

/// The values that fp16 holds. Those beyond its range stay as they are.
Tensor as_halves(const Tensor& reals);

/// "u8 scale 0.0235 zero 114", "i4 per channel"
std::string to_string(const Encoding& encoding);

}  // namespace hexcast::ir
