#include "hexcast/kernels/attention.h"

#include <algorithm>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/kernels/scratch.h"

namespace hexcast::kernels {

void attend(const Attention& head) {
  constexpr int64_t kQueriesAtOnce = 36;
  PackedMatrix keys(head.depth, head.key_count);
  keys.pack(head.keys.data, head.keys.row_stride, head.keys.column_stride, head.factor);
  PackedMatrix values(head.key_count, head.value_width);
  values.pack(head.values.data, head.values.row_stride, head.values.column_stride);

  parallel_for(head.query_count, kQueriesAtOnce, [&](int64_t first, int64_t end) {
    thread_local Scratch scratch;
    const int64_t count = end - first;
    float* const scores = scratch.floats(count * head.key_count);
    const Epilogue masking =
        head.has_mask_rows ? Epilogue{.residual = head.mask + first * head.key_count} : Epilogue{.bias = head.mask};
    const int64_t stride = head.queries.row_stride;
    gemm({.data = head.queries.data + first * stride, .count = count, .stride = stride}, keys, masking, scores,
         head.key_count);
    for (float* row = scores; row < scores + count * head.key_count; row += head.key_count)
      softmax(row, head.key_count, false, row);
    gemm({scores, count}, values, {}, head.y + first * head.y_stride, head.y_stride);
  });
}

}  // namespace hexcast::kernels
