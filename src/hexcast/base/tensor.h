#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "hexcast/base/bytes.h"
#include "hexcast/base/dtype.h"
#include "hexcast/base/shape.h"

namespace hexcast {

/// A dense row-major array. Copies share the memory; only the code that allocated a tensor writes to it.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates uninitialized elements.
  Tensor(DType dtype, Shape shape);
  /// Shares `bytes`, or copies them if they are not aligned for the dtype.
  Tensor(DType dtype, Shape shape, Bytes bytes);

  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    return {dtype_of<T>(), std::move(shape), Bytes::copy_of(values.data(), values.size() * sizeof(T))};
  }

  static Tensor full(DType dtype, Shape shape, double value);

  /// Reads a view as PyTorch describes one: strides and offset in elements. Fails if the view exceeds the storage.
  static Tensor from_view(DType dtype, const Bytes& storage, const Shape& shape, const Ints& strides, int64_t offset);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  int64_t size() const { return static_cast<int64_t>(bytes_.size() / size_of(dtype_)); }
  const Bytes& bytes() const { return bytes_; }
  std::byte* mutable_data() { return bytes_.mutable_data(); }

  template <class T>
  std::span<const T> values() const {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  template <class T>
  std::span<T> mutable_values() {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(mutable_data()), bytes_.size() / sizeof(T)};
  }

  template <class T>
  std::vector<T> to_vector() const {
    const Tensor converted = to(dtype_of<T>());
    return {converted.values<T>().begin(), converted.values<T>().end()};
  }

  Tensor reshaped(Shape shape) const { return {dtype_, std::move(shape), bytes_}; }
  Tensor transposed(const Ints& order) const;
  /// Converts as PyTorch does: floats truncate towards zero, integers wrap.
  Tensor to(DType dtype) const;
  Tensor clone() const;

  /// Copies the elements of `source`, converting their dtype. Both tensors must have the same number of elements.
  void assign(const Tensor& source);

 private:
  void expect_dtype(DType dtype) const;

  DType dtype_ = DType::F32;
  Shape shape_ = {0};
  Bytes bytes_;
};

using Tensors = std::vector<Tensor>;

inline size_t bytes_for(DType dtype, const Shape& shape) { return element_count(shape) * size_of(dtype); }

/// "float32[1, 3, 224, 224]"
std::string describe(DType dtype, const Shape& shape);

}  // namespace hexcast
