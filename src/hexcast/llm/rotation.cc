#include "hexcast/llm/rotation.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "hexcast/base/parallel.h"

namespace hexcast::llm {

Rotation::Rotation(int64_t size) : size_(size), odd_(size >> std::countr_zero(static_cast<uint64_t>(size))) {
  std::mt19937 random;
  const float unit = 1 / std::sqrt(static_cast<float>(size));
  for (int64_t i = 0; i < size; ++i) signs_.push_back(random() % 2 == 0 ? unit : -unit);
  for (int64_t i = 0; i < odd_; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(odd_);
    hartley_.push_back(static_cast<float>(std::cos(angle) + std::sin(angle)));
  }
}

void Rotation::rotate_vector(float* values, std::vector<float>& scratch) const {
  const int64_t even = size_ / odd_;
  for (int64_t i = 0; i < size_; ++i) scratch[i] = values[i] * signs_[i];
  for (int64_t half = 1; half < even; half *= 2) {
    for (int64_t first = 0; first < size_; first += 2 * half) {
      for (int64_t i = first; i < first + half; ++i) {
        const float other = scratch[i + half];
        scratch[i + half] = scratch[i] - other;
        scratch[i] += other;
      }
    }
  }
  std::fill_n(values, size_, 0.0F);
  for (int64_t to = 0; to < odd_; ++to) {
    for (int64_t from = 0; from < odd_; ++from) {
      const float factor = hartley_[to * from % odd_];
      for (int64_t i = 0; i < even; ++i) values[to * even + i] += factor * scratch[from * even + i];
    }
  }
}

void Rotation::apply(Tensor& tensor) const {
  float* values = tensor.mutable_values<float>().data();
  parallel_for(tensor.size() / size_, grain_for(8 * size_), [&](int64_t begin, int64_t end) {
    std::vector<float> scratch(size_);
    for (int64_t run = begin; run < end; ++run) rotate_vector(values + run * size_, scratch);
  });
}

void Rotation::apply_to_columns(Tensor& matrix) const {
  if (matrix.rank() == 1) return apply(matrix);
  matrix = matrix.transposed({1, 0});
  apply(matrix);
  matrix = matrix.transposed({1, 0});
}

}  // namespace hexcast::llm
