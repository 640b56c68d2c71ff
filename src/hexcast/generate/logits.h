#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::generate {

/// Rows of logits, as a model wrote them. They may be quantized. They are valid until the decoder's next step.
struct Logits {
  DType dtype = DType::F32;
  Bytes bytes;
  int64_t vocabulary = 0;
  /// real = (value - zero point) * scale
  float scale = 1;
  int32_t zero_point = 0;

  /// Views a tensor [rows, vocabulary] of real values.
  static Logits of(const Tensor& reals) { return {reals.dtype(), reals.bytes(), reals.shape().back()}; }

  int64_t row_count() const { return static_cast<int64_t>(bytes.size() / size_of(dtype)) / vocabulary; }
  Logits rows(int64_t first, int64_t count) const;
  Logits row(int64_t index) const { return rows(index, 1); }

  /// Writes the real values of all rows.
  void convert_to(std::span<float> reals) const;
  /// Returns the real values as [rows, vocabulary]. Logits that are float32 already are not copied.
  Tensor reals() const;
};

/// Rows of a tensor [rows, columns], without a copy.
Tensor rows_of(const Tensor& matrix, int64_t first, int64_t count);

}  // namespace hexcast::generate
