#include "hexcast/kernels/symmetric.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"

namespace hexcast::kernels {

void add_gram(float* matrix, int64_t stride, int64_t size, const float* x, int64_t depth, float sign) {
  constexpr int64_t kStrip = 256;
  std::vector<float> signed_rows;
  for (int64_t first = 0; first < size; first += kStrip) {
    const int64_t columns = std::min(kStrip, size - first);
    signed_rows.assign(x + first * depth, x + (first + columns) * depth);
    for (float& value : signed_rows) value *= sign;
    PackedMatrix packed(depth, columns);
    packed.pack(signed_rows.data(), 1, depth);
    float* corner = matrix + first * stride + first;
    gemm({x + first * depth, size - first}, packed, {.residual = corner}, corner, stride);
  }
}

bool factor_cholesky(std::span<float> matrix, int64_t size) {
  constexpr int64_t kPanel = 64;
  std::vector<float> panel;
  for (int64_t first = 0; first < size; first += kPanel) {
    const int64_t width = std::min(kPanel, size - first);
    const auto row_of = [&](int64_t row) { return &matrix[row * size + first]; };
    const auto substitute = [&](float* row, int64_t count) {
      for (int64_t k = 0; k < count; ++k) {
        const float* pivot = row_of(first + k);
        row[k] = (row[k] - std::transform_reduce(row, row + k, pivot, 0.0F)) / pivot[k];
      }
    };
    for (int64_t k = 0; k < width; ++k) {
      float* row = row_of(first + k);
      substitute(row, k);
      const float rest = row[k] - std::transform_reduce(row, row + k, row, 0.0F);
      if (!(rest > 0) || std::isinf(rest)) return false;
      row[k] = std::sqrt(rest);
    }
    const int64_t next = first + width;
    panel.resize((size - next) * width);
    parallel_for(size - next, grain_for(width * width), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        substitute(row_of(next + i), width);
        std::copy_n(row_of(next + i), width, &panel[i * width]);
      }
    });
    if (next < size) add_gram(&matrix[next * size + next], size, size - next, panel.data(), width, -1);
  }
  return true;
}

}  // namespace hexcast::kernels
