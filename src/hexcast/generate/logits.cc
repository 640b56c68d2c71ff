#include "hexcast/generate/logits.h"

namespace hexcast::generate {

Logits Logits::rows(int64_t first, int64_t count) const {
  const size_t row_size = vocabulary * size_of(dtype);
  return {dtype, bytes.slice(first * row_size, count * row_size), vocabulary, scale, zero_point};
}

void Logits::convert_to(std::span<float> reals) const {
  visit_dtype(dtype, [&]<class T>(T) {
    const auto* values = reinterpret_cast<const T*>(bytes.data());
    for (size_t i = 0; i < reals.size(); ++i)
      reals[i] = (static_cast<float>(values[i]) - static_cast<float>(zero_point)) * scale;
  });
}

Tensor Logits::reals() const {
  if (dtype == DType::F32) return {dtype, {row_count(), vocabulary}, bytes};
  Tensor result(DType::F32, {row_count(), vocabulary});
  convert_to(result.mutable_values<float>());
  return result;
}

Tensor rows_of(const Tensor& matrix, int64_t first, int64_t count) {
  const int64_t columns = matrix.shape().back();
  const size_t row = columns * size_of(matrix.dtype());
  return {matrix.dtype(), {count, columns}, matrix.bytes().slice(first * row, count * row)};
}

}  // namespace hexcast::generate
