#include "hexcast/llm/rotation.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/kernels/sparse_product.h"

namespace hexcast::llm {

Rotation::Rotation(int64_t size) : size_(size), odd_(size >> std::countr_zero(static_cast<uint64_t>(size))) {
  std::mt19937 random;
  const float unit = 1 / std::sqrt(static_cast<float>(size));
  for (int64_t i = 0; i < size; ++i) signs_.push_back(random() % 2 == 0 ? unit : -unit);
  for (int64_t i = 0; i < odd_ * odd_; ++i) {
    const double angle =
        2 * std::numbers::pi * static_cast<double>(i / odd_ * (i % odd_) % odd_) / static_cast<double>(odd_);
    hartley_.push_back(static_cast<float>(std::cos(angle) + std::sin(angle)));
  }
}

void Rotation::rotate_vector(float* values, std::vector<float>& scratch) const {
  const int64_t even = size_ / odd_;
  kernels::find_binary("mul")(values, 1, signs_.data(), 1, size_, scratch.data());
  kernels::hadamard_transform(scratch, even);
  kernels::multiply_skipping_zeros(hartley_.data(), scratch.data(), odd_, odd_, even, values);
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
