#include "hexcast/kernels/sparse_product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "hexcast/kernels/instruction_set.h"
#include "hexcast/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/sparse_product.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBandWidth = 32;
constexpr int kTileRows = 3;
constexpr int kTileVectors = 4;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;

/// Comparing bytes is fast. It treats -0 as nonzero, which only costs time.
bool is_zero(const float* first, int64_t rows, int64_t stride, int64_t width) {
  static constexpr std::array<std::byte, std::max(kBandWidth, kPanelWidth) * sizeof(float)> kZeros = {};
  for (int64_t row = 0; row < rows; ++row) {
    if (std::memcmp(first + row * stride, kZeros.data(), width * sizeof(float)) != 0) return false;
  }
  return true;
}

/// The rows of b that count, with `kPanelWidth` columns of each.
struct Panel {
  std::span<const int64_t> bands;
  int64_t depth;
  const float* data;
  int64_t stride;
};

template <int kRows>
void multiply_tile(const float* a, const Panel& panel, float* y, int64_t columns, int64_t width) {
  Vector sums[kRows][kTileVectors];
  for (auto& row : sums) std::fill_n(row, kTileVectors, splat(0));
  for (const int64_t band : panel.bands) {
    for (int64_t k = band; k < std::min(band + kBandWidth, panel.depth); ++k) {
      HWY_UNROLL(4)
      for (int v = 0; v < kTileVectors; ++v) {
        const Vector b = hn::LoadU(kFloats, panel.data + k * panel.stride + v * kLanes);
        HWY_UNROLL(3)
        for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(splat(a[r * panel.depth + k]), b, sums[r][v]);
      }
    }
  }
  HWY_UNROLL(3)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kTileVectors; ++v) {
      if (v * kLanes < width) store(sums[r][v], y + r * columns + v * kLanes, width - v * kLanes);
    }
  }
}

/// Copies a panel, as it is narrower than a tile, or as its rows lie so far apart that they would leave the cache.
void pack(Panel& panel, int64_t width) {
  thread_local Scratch scratch;
  float* const packed = scratch.floats(panel.depth * kPanelWidth);
  for (const int64_t band : panel.bands) {
    for (int64_t k = band; k < std::min(band + kBandWidth, panel.depth); ++k) {
      for (int64_t i = 0; i < kPanelWidth; i += kLanes)
        hn::StoreU(i < width ? load(panel.data + k * panel.stride + i, width - i) : splat(0), kFloats,
                   packed + k * kPanelWidth + i);
    }
  }
  panel.data = packed;
  panel.stride = kPanelWidth;
}

void multiply_in_order(const float* a, const float* b, int64_t rows, int64_t depth, int64_t columns, float* y) {
  std::vector<int64_t> bands;
  for (int64_t k = 0; k < depth; k += kBandWidth) {
    if (!is_zero(a + k, rows, depth, std::min(kBandWidth, depth - k))) bands.push_back(k);
  }
  for (int64_t column = 0; column < columns; column += kPanelWidth) {
    const int64_t width = std::min(kPanelWidth, columns - column);
    Panel panel = {bands, depth, b + column, columns};
    if (is_zero(panel.data, depth, columns, width)) panel.bands = {};
    if (width < kPanelWidth || (rows > kTileRows && columns > kPanelWidth)) pack(panel, width);
    int64_t row = 0;
    for (; row + kTileRows <= rows; row += kTileRows)
      multiply_tile<kTileRows>(a + row * depth, panel, y + row * columns + column, columns, width);
    for (; row < rows; ++row) multiply_tile<1>(a + row * depth, panel, y + row * columns + column, columns, width);
  }
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {

void multiply_skipping_zeros(const float* a, const float* b, int64_t rows, int64_t depth, int64_t columns, float* y) {
  HEXCAST_DISPATCH(multiply_in_order)(a, b, rows, depth, columns, y);
}

}  // namespace hexcast::kernels
#endif
