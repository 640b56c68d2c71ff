#pragma once

#include <cstdint>

namespace hexcast::kernels {

/// Element (row, column) is `data[row * row_stride + column * column_stride]`.
struct MatrixView {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// y = softmax(queries · keys * factor + mask) · values, for one head.
struct Attention {
  int64_t query_count;
  int64_t key_count;
  int64_t depth;
  int64_t value_width;
  float factor;
  /// [query_count, depth], with dense rows.
  MatrixView queries;
  /// [depth, key_count]
  MatrixView keys;
  /// [key_count, value_width]
  MatrixView values;
  /// The additive mask, or null. It is dense, with one row for all queries, or one for each if `has_mask_rows`.
  const float* mask;
  bool has_mask_rows;
  float* y;
  int64_t y_stride;
};

/// Computes the scores for only a few queries at a time, so that they stay in the CPU cache.
void attend(const Attention& head);

}  // namespace hexcast::kernels
