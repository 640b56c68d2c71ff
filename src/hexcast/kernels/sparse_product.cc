#include "hexcast/kernels/sparse_product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "hexcast/kernels/gemm.h"

namespace hexcast::kernels {
namespace {

constexpr int64_t kNarrowestBand = 32;

/// Neighbouring columns of a matrix.
struct Band {
  int64_t begin;
  int64_t width;
  bool is_zero;
};

/// Comparing bytes is fast. It treats -0 as nonzero, which only costs time.
bool is_zero(const float* first, int64_t rows, int64_t stride, int64_t width) {
  static constexpr std::array<std::byte, kNarrowestBand * sizeof(float)> kZeros = {};
  for (int64_t row = 0; row < rows; ++row) {
    if (std::memcmp(first + row * stride, kZeros.data(), width * sizeof(float)) != 0) return false;
  }
  return true;
}

std::vector<Band> bands_of(const float* matrix, int64_t rows, int64_t columns) {
  std::vector<Band> bands;
  for (int64_t begin = 0; begin < columns; begin += kNarrowestBand) {
    const int64_t width = std::min(kNarrowestBand, columns - begin);
    const Band band = {begin, width, is_zero(matrix + begin, rows, columns, width)};
    if (!bands.empty() && bands.back().is_zero == band.is_zero) {
      bands.back().width += width;
    } else {
      bands.push_back(band);
    }
  }
  return bands;
}

}  // namespace

void multiply_skipping_zeros(const float* a, const float* b, int64_t rows, int64_t depth, int64_t columns, float* y) {
  std::vector<Band> terms = bands_of(a, rows, depth);
  std::erase_if(terms, [](const Band& band) { return band.is_zero; });
  for (const Band& band : bands_of(b, depth, columns)) {
    float* const sums = y + band.begin;
    if (band.is_zero || terms.empty()) {
      for (int64_t row = 0; row < rows; ++row) std::fill_n(sums + row * columns, band.width, 0.0F);
      continue;
    }
    Epilogue epilogue;
    for (const Band& term : terms) {
      PackedMatrix packed(term.width, band.width);
      packed.pack(b + term.begin * columns + band.begin, columns, 1);
      gemm({.data = a + term.begin, .count = rows, .stride = depth}, packed, epilogue, sums, columns);
      epilogue.residual = sums;
    }
  }
}

}  // namespace hexcast::kernels
