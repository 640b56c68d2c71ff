#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace hexcast {

enum class DType : uint8_t { Bool, U8, I8, U16, I16, I32, I64, F16, BF16, F32, F64 };

size_t size_of(DType dtype);

/// PyTorch's name, such as "float32".
std::string_view name_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype >= DType::F16; }

/// The 16-bit floats are for storage only: they convert to and from float, and have no arithmetic.
struct Half {
  Half() = default;
  explicit Half(float value);
  explicit operator float() const;
  uint16_t bits = 0;
};

struct BFloat {
  BFloat() = default;
  explicit BFloat(float value);
  explicit operator float() const;
  uint16_t bits = 0;
};

/// Calls `visitor` with a zero of the C++ type that holds `dtype`.
template <class Visitor>
constexpr auto visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::Bool: return visitor(bool{});
    case DType::U8: return visitor(uint8_t{});
    case DType::I8: return visitor(int8_t{});
    case DType::U16: return visitor(uint16_t{});
    case DType::I16: return visitor(int16_t{});
    case DType::I32: return visitor(int32_t{});
    case DType::I64: return visitor(int64_t{});
    case DType::F16: return visitor(Half{});
    case DType::BF16: return visitor(BFloat{});
    case DType::F32: return visitor(float{});
    case DType::F64: break;
  }
  return visitor(double{});
}

template <class T>
consteval DType dtype_of() {
  auto dtype = DType::Bool;
  while (!visit_dtype(dtype, [](auto zero) { return std::is_same_v<decltype(zero), T>; })) {
    dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
  }
  return dtype;
}

}  // namespace hexcast
