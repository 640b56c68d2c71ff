#include "hexcast/base/dtype.h"

#include <hwy/base.h>

#include <array>

namespace hexcast {

size_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto zero) { return sizeof zero; });
}

std::string_view name_of(DType dtype) {
  constexpr std::array kNames = {"bool",  "uint8",   "int8",     "uint16",  "int16",  "int32",
                                 "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames.at(static_cast<size_t>(dtype));
}

Half::Half(float value) : bits(hwy::BitCastScalar<uint16_t>(hwy::F16FromF32(value))) {}

Half::operator float() const { return hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(bits)); }

BFloat::BFloat(float value) : bits(hwy::BitCastScalar<uint16_t>(hwy::BF16FromF32(value))) {}

BFloat::operator float() const { return hwy::F32FromBF16(hwy::BitCastScalar<hwy::bfloat16_t>(bits)); }

}  // namespace hexcast
