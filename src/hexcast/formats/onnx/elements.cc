#include "hexcast/formats/onnx/elements.h"

#include <array>

#include "hexcast/base/error.h"

namespace hexcast::onnx {
namespace {

struct Row {
  ElementType type;
  std::string_view name;
  DType dtype;
  int bits;
  bool is_signed;
};

/// The first row of a dtype is its own element type.
constexpr std::array<Row, 17> kRows = {{
    {ElementType::Float, "float32", DType::F32, 32, true},
    {ElementType::Float16, "float16", DType::F16, 16, true},
    {ElementType::Bfloat16, "bfloat16", DType::BF16, 16, true},
    {ElementType::Double, "float64", DType::F64, 64, true},
    {ElementType::Bool, "bool", DType::Bool, 8, false},
    {ElementType::Uint8, "uint8", DType::U8, 8, false},
    {ElementType::Int8, "int8", DType::I8, 8, true},
    {ElementType::Uint16, "uint16", DType::U16, 16, false},
    {ElementType::Int16, "int16", DType::I16, 16, true},
    {ElementType::Int32, "int32", DType::I32, 32, true},
    {ElementType::Int64, "int64", DType::I64, 64, true},
    {ElementType::Uint32, "uint32", DType::I64, 32, false},
    {ElementType::Uint64, "uint64", DType::I64, 64, false},
    {ElementType::Uint4, "uint4", DType::U8, 4, false},
    {ElementType::Int4, "int4", DType::I8, 4, true},
    {ElementType::Uint2, "uint2", DType::U8, 2, false},
    {ElementType::Int2, "int2", DType::I8, 2, true},
}};

const Row& row_of(ElementType type) {
  const auto* const row = std::ranges::find(kRows, type, &Row::type);
  if (row == kRows.end()) fail("has the type {}, which hexcast lacks; use float32 or integers", name_of(type));
  return *row;
}

}  // namespace

std::string name_of(ElementType type) {
  if (const auto* const row = std::ranges::find(kRows, type, &Row::type); row != kRows.end())
    return std::string(row->name);
  switch (const auto code = static_cast<int32_t>(type)) {
    case 0: return "of a sequence, a map or an optional";
    case 8: return "string";
    case 14:
    case 15: return "complex";
    case 17:
    case 18:
    case 19:
    case 20:
    case 24: return "float8";
    case 23: return "float4";
    default: return format("number {}", code);
  }
}

int bits_of(ElementType type) {
  const auto* const row = std::ranges::find(kRows, type, &Row::type);
  return row != kRows.end() ? row->bits : 0;
}

DType dtype_for(ElementType type) { return row_of(type).dtype; }

ElementType element_type_of(DType dtype) { return std::ranges::find(kRows, dtype, &Row::dtype)->type; }

std::pair<int64_t, int64_t> range_of(ElementType type) {
  const Row& row = row_of(type);
  if (is_float(row.dtype) || row.bits > 32) fail("needs integers of at most 32 bits, but has {}", row.name);
  const int64_t count = int64_t{1} << row.bits;
  return row.is_signed ? std::pair(-count / 2, count / 2 - 1) : std::pair(int64_t{0}, count - 1);
}

Tensor unpack(const Bytes& packed, int bits, bool is_signed, const Shape& shape) {
  const int64_t per_byte = 8 / bits;
  const int64_t count = element_count(shape);
  const std::byte* from = packed.slice(0, divide_up(count, per_byte)).data();
  Tensor result(is_signed ? DType::I8 : DType::U8, shape);
  std::byte* to = result.mutable_data();
  const int levels = 1 << bits;
  for (int64_t i = 0; i < count; ++i) {
    const int level = (std::to_integer<int>(from[i / per_byte]) >> (i % per_byte * bits)) % levels;
    to[i] = static_cast<std::byte>(is_signed && level >= levels / 2 ? level - levels : level);
  }
  return result;
}

Tensor to_tensor(const Constant& constant) {
  const Row& row = row_of(constant.type);
  if (row.bits < 8) return unpack(constant.data, row.bits, row.is_signed, constant.shape);
  if (constant.type == ElementType::Bool) return Tensor(DType::U8, constant.shape, constant.data).to(DType::Bool);
  if (constant.type != ElementType::Uint32) return {row.dtype, constant.shape, constant.data};
  Ints values = Tensor(DType::I32, constant.shape, constant.data).to_vector<int64_t>();
  for (int64_t& value : values) value = static_cast<uint32_t>(value);
  return Tensor::of(constant.shape, values);
}

}  // namespace hexcast::onnx
