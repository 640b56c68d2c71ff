#pragma once

#include <optional>
#include <string>

#include "hexcast/base/tensor.h"

// ONNX's element types, and its tensors' data.

namespace hexcast::onnx {

/// The values are ONNX's own. A file may have others, such as the 8-bit floats.
// NOLINTNEXTLINE(performance-enum-size): it must hold any number that a file has.
enum class ElementType : int32_t {
  Undefined = 0,
  Float = 1,
  Uint8 = 2,
  Int8 = 3,
  Uint16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Double = 11,
  Uint32 = 12,
  Uint64 = 13,
  Bfloat16 = 16,
  Uint4 = 21,
  Int4 = 22,
  Uint2 = 25,
  Int2 = 26,
};

struct Constant {
  std::string name;
  ElementType type = ElementType::Undefined;
  Shape shape = {};
  /// Laid out as ONNX's raw_data. It is empty for a type that hexcast lacks.
  Bytes data = {};
};

/// ONNX's name, such as "float16".
std::string name_of(ElementType type);

/// The bits of one element, or 0 for a type that hexcast lacks.
int bits_of(ElementType type);

/// The dtype that holds the type's values. Narrow integers take a byte, and uint32 and uint64 take int64.
/// Fails for a type that hexcast lacks.
DType dtype_for(ElementType type);
ElementType element_type_of(DType dtype);

/// The lowest and the highest value of an integer type.
std::pair<int64_t, int64_t> range_of(ElementType type);

/// Unpacks integers of 2, 4 or 8 bits to bytes. The first integer of a byte has its lowest bits.
Tensor unpack(const Bytes& packed, int bits, bool is_signed, const Shape& shape);

Tensor to_tensor(const Constant& constant);
inline Constant to_constant(std::string name, const Tensor& tensor) {
  return {std::move(name), element_type_of(tensor.dtype()), tensor.shape(), tensor.bytes()};
}

}  // namespace hexcast::onnx
