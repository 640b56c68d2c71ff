#include "hexcast/quant/magnitudes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace hexcast::quant {
namespace {

constexpr int kLastExponent = 255;

double size_at(int exponent) {
  return exponent == kLastExponent ? std::numeric_limits<double>::infinity() : std::ldexp(1, exponent - 127);
}

}  // namespace

void Magnitudes::add(std::span<const float> values) {
  for (const float value : values) ++counts_[std::bit_cast<uint32_t>(value) >> 23U & 255U];
}

double Magnitudes::least() const {
  int exponent = 1;
  while (exponent < kLastExponent && counts_[exponent] == 0) ++exponent;
  return size_at(exponent);
}

double Magnitudes::largest() const {
  int exponent = kLastExponent;
  while (exponent > 0 && counts_[exponent] == 0) --exponent;
  return exponent > 0 ? size_at(exponent) : 0;
}

double Magnitudes::share_between(double low, double high) const {
  int64_t inside = 0;
  for (int exponent = 1; exponent < kLastExponent; ++exponent) {
    if (size_at(exponent) >= low && size_at(exponent) < high) inside += counts_[exponent];
  }
  return static_cast<double>(inside) / std::max(std::accumulate(counts_.begin(), counts_.end(), 0.0), 1.0);
}

bool Magnitudes::has_gap() const { return std::isinf(largest()) || share_between(largest() / 64, largest() / 2) == 0; }

}  // namespace hexcast::quant
