#pragma once

#include <span>

#include "hexcast/base/bytes.h"
#include "hexcast/kernels/epilogue.h"

namespace hexcast::kernels {

/// The right operand of a matmul, packed in panels of as many columns as the kernel holds in registers.
class PackedMatrix {
 public:
  PackedMatrix(int64_t depth, int64_t columns);

  /// Element (k, column) is `source[k * depth_stride + column * column_stride] * factor`.
  void pack(const float* source, int64_t depth_stride, int64_t column_stride, float factor = 1);

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  /// Returns the panel that starts at a column. Each of its rows is padded to whole vectors.
  const float* panel(int64_t column) const { return reinterpret_cast<const float*>(data_.data()) + column * depth_; }

 private:
  int64_t depth_;
  int64_t columns_;
  Bytes data_;
};

/// The left operand of a matmul. A row may be scattered in segments of equal length, which lets a convolution read its
/// image in place.
struct Rows {
  const float* data;
  int64_t count;
  /// Where each row starts. If this is empty, the rows lie `stride` apart.
  std::span<const int64_t> starts = {};
  /// Where each segment starts, from the start of its row. If empty, a row is in one piece.
  std::span<const int64_t> segments = {};
  /// The distance between rows, or 0 for dense rows.
  int64_t stride = 0;
};

/// What each 32-bit element of a matmul's operands holds.
enum class Elements : uint8_t {
  Floats,
  /// Two int16. The sum of any 504 products must fit 32 bits.
  Pairs,
  /// Four uint8 in the left operand, and four int8 in the right one. This needs VNNI.
  Quads
};

/// Whether the active instruction set multiplies pairs.
bool has_integer_gemm();

/// How a matmul of integers gives reals: (sum - zero_point * column_sums[column]) * scales[column] * row_scales[row].
struct Dequantization {
  Elements elements = Elements::Floats;
  const float* scales = nullptr;
  /// Null stands for ones.
  const float* row_scales = nullptr;
  /// The left operand's integer for 0. If that is 0, the sums of the right operand's columns may be null.
  int32_t zero_point = 0;
  const int32_t* column_sums = nullptr;

  /// Returns the same for the part of the result that starts at this row and column.
  Dequantization from(int64_t row, int64_t column) const {
    const auto skip = [](const auto* values, int64_t count) { return values != nullptr ? values + count : nullptr; };
    return {elements, skip(scales, column), skip(row_scales, row), zero_point, skip(column_sums, column)};
  }
};

/// c[row * c_stride + column] = epilogue(a · b). The residual may be c itself.
void gemm(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, float* c, int64_t c_stride,
          const Dequantization& integers = {});

}  // namespace hexcast::kernels
