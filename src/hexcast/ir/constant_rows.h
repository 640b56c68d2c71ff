#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::ir {

/// Slices a constant along its first axis, with its scales and without a copy. The constant may lack its data.
inline Value rows_of_constant(Value all, int64_t first, int64_t count) {
  const size_t row_bytes = all.data.value().bytes().size() / all.type.shape[0];
  all.type.shape[0] = count;
  if (row_bytes > 0)
    all.data = Tensor(all.data->dtype(), all.type.shape, all.data->bytes().slice(first * row_bytes, count * row_bytes));
  if (std::optional<Encoding>& encoding = all.type.encoding; encoding && encoding->axis == 0) {
    encoding->scales = {encoding->scales.begin() + first, encoding->scales.begin() + first + count};
    encoding->zero_points = {encoding->zero_points.begin() + first, encoding->zero_points.begin() + first + count};
  }
  return all;
}

}  // namespace hexcast::ir
