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
  /// For blockwise weights: how many input channels share a multiplier. Every other grid has 0.
  int32_t block_size = 0;

  bool has_blocks() const { return block_size > 0; }
  /// Whether the NPU stores an integer in fewer than 8 bits.
  bool is_narrow() const { return has_blocks() || bits() < 8; }

  /// Returns the bits that the range needs, whatever the storage dtype: 4 for -7..7.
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

/// The NPU miscomputes most other block sizes, and layers whose number of input channels is not a multiple of this.
inline constexpr int32_t kBlockSize = 32;
/// Blockwise 4-bit weights (LPBQ). In each block of input channels, the integers are values of kSigned4 times one
/// multiplier from 1 to 16. Code that ignores the blocks can therefore treat them as ordinary 8-bit weights.
inline constexpr int kMostBlockMultiple = 16;
inline constexpr Grid kBlockwise4 = {DType::I8, kSigned4.min * kMostBlockMultiple, kSigned4.max * kMostBlockMultiple,
                                     kBlockSize};
/// The NPU miscomputes a matmul or convolution whose 16-bit second operand holds integers above this value.
inline constexpr int32_t kLargestSecondOperand16 = 32639;

struct Range {
  double min = 0;
  double max = 0;

  double magnitude() const { return std::max(-min, max); }
};

/// Returns the smallest range that holds both ranges.
inline Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

/// Returns the smallest range that holds zero and all the finite values.
Range range_of(std::span<const float> values);

/// Returns the finest encoding that covers the range and represents zero exactly.
Encoding fit_range(Range range, const Grid& grid, double least_scale = 0);

/// Returns an encoding with zero in the middle of the grid, and with `magnitude` at most `reach` steps from zero.
Encoding fit_symmetric(double magnitude, const Grid& grid, int32_t reach, double least_scale = 0);

/// Rounds as PyTorch's quantize operators do: multiplies by the scale's reciprocal, rounds ties to even, then clamps.
Tensor quantize(const Tensor& reals, const Encoding& encoding);
Tensor dequantize(const Tensor& integers, const Encoding& encoding);

/// Quantizes `reals` to `encoding`. `fitted` is the encoding that was fitted to them, and `encoding` may have coarser
/// scales. Blockwise weights stay blockwise: a channel with a coarser scale gets smaller block multipliers.
Tensor round_to_scales(const Tensor& reals, const Encoding& fitted, const Encoding& encoding);

/// Returns the largest multiplier of each block of weights [outputs, inputs], or nothing if they are not blockwise.
std::optional<std::vector<uint8_t>> block_multiples_of(const Tensor& integers);

inline constexpr float kLargestHalf = 65504;

/// Rounds each value to fp16. Values beyond the range of fp16 stay as they are.
Tensor round_to_fp16(const Tensor& reals);

/// Returns text such as "u8 scale 0.0235 zero 114" or "i4 per channel".
std::string to_string(const Encoding& encoding);

}  // namespace hexcast::ir
