#include "hexcast/kernels/symmetric.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/approximate_products.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/substitution.h"

namespace hexcast::kernels {
namespace {

bool factor_corner(float* corner, int64_t stride, int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    float* row = corner + i * stride;
    for (int64_t k = 0; k < i; ++k) {
      const float* pivot = corner + k * stride;
      row[k] = (row[k] - std::transform_reduce(row, row + k, pivot, 0.0F)) / pivot[k];
    }
    const float rest = row[i] - std::transform_reduce(row, row + i, row, 0.0F);
    if (!(rest > 0) || std::isinf(rest)) return false;
    row[i] = std::sqrt(rest);
  }
  return true;
}

void add_strips(float* matrix, int64_t stride, int64_t size, const float* x, int64_t depth,
                const Dequantization& integers) {
  // A strip also computes a triangle above the diagonal in vain, but a narrow strip reads x more often.
  const int64_t strip = size <= 1024 ? 64 : 128;
  for (int64_t first = 0; first < size; first += strip) {
    PackedMatrix packed(depth, std::min(strip, size - first));
    packed.pack(x + first * depth, 1, depth);
    float* corner = matrix + first * stride + first;
    gemm({x + first * depth, size - first}, packed, {.residual = corner}, corner, stride, integers.from(first, first));
  }
}

}  // namespace

void add_gram(float* matrix, int64_t stride, int64_t size, const float* x, int64_t depth) {
  add_strips(matrix, stride, size, x, depth, {});
}

void add_approximate_gram(float* matrix, int64_t stride, int64_t size, const float* x, int64_t depth) {
  if (!has_integer_gemm()) return add_gram(matrix, stride, size, x, depth);
  const ScaledRows scaled = scale_rows(x, size, depth);
  add_strips(matrix, stride, size, scaled.pairs, scaled.pairs_in_row, {Elements::Pairs, scaled.scales, scaled.scales});
}

bool factor_cholesky(std::span<float> matrix, int64_t size) {
  for (int64_t first = 0; first < size; first += Triangle::kLargest) {
    const int64_t width = std::min(Triangle::kLargest, size - first);
    float* rows = &matrix[first * size];
    float* corner = rows + first;
    if (first > 0) {
      PackedMatrix negated(first, width);
      negated.pack(rows, 1, size, -1);
      gemm({.data = rows, .count = size - first, .stride = size}, negated, {.residual = corner}, corner, size);
    }
    if (!factor_corner(corner, size, width)) return false;
    parallel_for(size - first - width, RowTile::kRows, [&](int64_t begin, int64_t end) {
      float* below = corner + (width + begin) * size;
      RowTile tile;
      tile.load(below, size, end - begin, width);
      substitute_forward({corner, size, width}, tile);
      tile.store(below, size, end - begin, width);
    });
  }
  return true;
}

}  // namespace hexcast::kernels
