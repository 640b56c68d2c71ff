#include "hexcast/kernels/substitution.h"

#include "hexcast/base/strided_copy.h"
#include "hexcast/kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/substitution.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

constexpr int kVectors = RowTile::kRows / kLanes;

HWY_INLINE Vector vector_at(const RowTile& tile, int64_t column, int vector) {
  return hn::Load(kFloats, &tile.values[column * RowTile::kRows + vector * kLanes]);
}

HWY_INLINE void set_vector(RowTile& tile, int64_t column, int vector, Vector value) {
  hn::Store(value, kFloats, &tile.values[column * RowTile::kRows + vector * kLanes]);
}

HWY_INLINE void load_column(const RowTile& tile, int64_t column, Vector (&sums)[kVectors]) {
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) sums[v] = vector_at(tile, column, v);
}

HWY_INLINE void add_column(float factor, const RowTile& tile, int64_t column, Vector (&sums)[kVectors]) {
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) sums[v] = hn::MulAdd(splat(factor), vector_at(tile, column, v), sums[v]);
}

void substitute(const Triangle& factor, RowTile& rows) {
  for (int64_t k = 0; k < factor.size; ++k) {
    Vector sums[kVectors];
    load_column(rows, k, sums);
    for (int64_t j = 0; j < k; ++j) add_column(-factor.at(k, j), rows, j, sums);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) set_vector(rows, k, v, hn::Div(sums[v], splat(factor.at(k, k))));
  }
}

void round_columns(const Triangle& factor, const RowTile& steps, float lowest_level, float highest_level,
                   const RowTile& feedback, RowTile& weights) {
  for (int64_t k = factor.size - 1; k >= 0; --k) {
    Vector fed_back[kVectors];
    load_column(feedback, k, fed_back);
    for (int64_t j = factor.size - 1; j > k; --j) add_column(factor.at(j, k), weights, j, fed_back);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Vector weight = vector_at(weights, k, v);
      const Vector step = vector_at(steps, k, v);
      const Vector wanted = hn::Add(weight, hn::Div(fed_back[v], splat(factor.at(k, k))));
      const Vector level = clamp(hn::Round(hn::Div(wanted, step)), splat(lowest_level), splat(highest_level));
      set_vector(weights, k, v, hn::NegMulAdd(level, step, weight));
    }
  }
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {

void RowTile::load(const float* first, int64_t stride, int64_t rows, int64_t columns) {
  copy_strided({columns, rows}, sizeof(float), reinterpret_cast<const std::byte*>(first), {1, stride},
               reinterpret_cast<std::byte*>(values.data()), {kRows, 1});
}

void RowTile::store(float* first, int64_t stride, int64_t rows, int64_t columns) const {
  copy_strided({rows, columns}, sizeof(float), reinterpret_cast<const std::byte*>(values.data()), {1, kRows},
               reinterpret_cast<std::byte*>(first), {stride, 1});
}

void substitute_forward(const Triangle& factor, RowTile& rows) { HEXCAST_DISPATCH(substitute)(factor, rows); }

void round_backward(const Triangle& factor, const RowTile& steps, float lowest_level, float highest_level,
                    const RowTile& feedback, RowTile& weights) {
  HEXCAST_DISPATCH(round_columns)(factor, steps, lowest_level, highest_level, feedback, weights);
}

}  // namespace hexcast::kernels
#endif
