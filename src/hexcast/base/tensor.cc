#include "hexcast/base/tensor.h"

#include <cmath>
#include <limits>

#include "hexcast/base/error.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/strided_copy.h"

namespace hexcast {
namespace {

template <class To, class From>
To convert(From value) {
  if constexpr (!std::is_arithmetic_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    // In C++, converting an out-of-range float to an integer is undefined behaviour.
    const bool fits = std::abs(value) < 0x1p63;
    return static_cast<To>(fits ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

bool is_dense(const Shape& shape, const Ints& strides) {
  const Ints dense = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(Bytes::allocate(bytes_for(dtype, shape_))) {}

Tensor::Tensor(DType dtype, Shape shape, Bytes bytes)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(std::move(bytes)) {
  const size_t needed = bytes_for(dtype, shape_);
  if (bytes_.size() != needed) fail("{} needs {} bytes, but has {}", describe(dtype, shape_), needed, bytes_.size());
  if (reinterpret_cast<uintptr_t>(bytes_.data()) % size_of(dtype) != 0) bytes_ = Bytes::copy_of(bytes_.text());
}

Tensor Tensor::full(DType dtype, Shape shape, double value) {
  Tensor result(dtype, std::move(shape));
  visit_dtype(dtype, [&]<class T>(T) { std::ranges::fill(result.mutable_values<T>(), convert<T>(value)); });
  return result;
}

Tensor Tensor::from_view(DType dtype, const Bytes& storage, const Shape& shape, const Ints& strides, int64_t offset) {
  if (element_count(shape) == 0) return {dtype, shape};
  const size_t width = size_of(dtype);
  const auto stored = static_cast<int64_t>(storage.size() / width);
  bool inside = strides.size() == shape.size() && offset >= 0 && offset < stored;
  int64_t last = offset;
  for (size_t axis = 0; inside && axis < shape.size(); ++axis) {
    int64_t reach = 0;
    inside =
        strides[axis] >= 0 && !__builtin_mul_overflow(strides[axis], shape[axis] - 1, &reach) && reach < stored - last;
    if (inside) last += reach;
  }
  if (!inside) fail("a tensor of shape {} reaches outside its storage of {} elements", to_string(shape), stored);

  const Bytes used = storage.slice(offset * width, (last - offset + 1) * width);
  if (is_dense(shape, strides)) return {dtype, shape, used};
  // Strides of 0 let a few bytes stand for any number of elements.
  constexpr int64_t kMostRepeated = 1 << 28;
  if (element_count(shape) > stored + kMostRepeated)
    fail("a view of shape {} repeats its {} elements too often; save it contiguous", to_string(shape), stored);
  Tensor result(dtype, shape);
  copy_strided(shape, width, used.data(), strides, result.mutable_data(), dense_strides(shape));
  return result;
}

Tensor Tensor::transposed(const Ints& order) const {
  return from_view(dtype_, bytes_, permuted(shape_, order), permuted(dense_strides(shape_), order), 0);
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, shape_);
  result.assign(*this);
  return result;
}

Tensor Tensor::clone() const {
  Tensor result(dtype_, shape_);
  result.assign(*this);
  return result;
}

void Tensor::assign(const Tensor& source) {
  if (source.size() != size()) fail("cannot copy shape {} into {}", to_string(source.shape()), to_string(shape_));
  if (source.dtype() == dtype_) {
    constexpr int64_t kBytesAtOnce = 1 << 17;
    parallel_for(std::ssize(bytes_), kBytesAtOnce, [&](int64_t begin, int64_t end) {
      std::memmove(mutable_data() + begin, source.bytes().data() + begin, end - begin);
    });
    return;
  }
  if (source.dtype() == DType::Bool) {
    // A file or the NPU may hold any byte for true, which C++ must not load as a bool.
    const Tensor bytes(DType::U8, source.shape(), source.bytes());
    std::vector<uint8_t> truths = bytes.to_vector<uint8_t>();
    for (uint8_t& truth : truths) truth = truth != 0 ? 1 : 0;
    return assign(Tensor::of(source.shape(), truths));
  }
  visit_dtype(source.dtype(), [&]<class From>(From) {
    visit_dtype(dtype_, [&]<class To>(To) {
      const std::span<const From> from = source.values<From>();
      const std::span<To> to = mutable_values<To>();
      for (size_t i = 0; i < from.size(); ++i) to[i] = convert<To>(from[i]);
    });
  });
}

void Tensor::expect_dtype(DType dtype) const {
  if (dtype != dtype_) fail("needs a tensor of {}, but got {}", name_of(dtype), describe(dtype_, shape_));
}

std::string describe(DType dtype, const Shape& shape) { return format("{}{}", name_of(dtype), to_string(shape)); }

}  // namespace hexcast
