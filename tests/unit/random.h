#pragma once

#include <random>

#include "hexcast/base/tensor.h"

namespace hexcast::test {

/// Gives the same numbers with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  bool flip() { return between(0, 1) == 1; }
  int64_t pick(const Ints& choices) { return choices[between(0, std::ssize(choices) - 1)]; }
  Ints order(int64_t count);
  /// Floats are exact in fp16, so that the NPU sees the same ones.
  Tensor tensor(const Shape& shape, double low = -1, double high = 1, DType dtype = DType::F32);

 private:
  std::mt19937_64 engine_;
};

enum class Nans : uint8_t { Forbidden, Expected };

/// Of the worst output; minus infinity unless infinities and NaN stand in the same places on both sides. It throws if
/// the reference has a NaN that the test does not expect, as such a reference checks nothing.
double sqnr_db(const Tensors& expected, const Tensors& actual, Nans nans = Nans::Forbidden);

}  // namespace hexcast::test
