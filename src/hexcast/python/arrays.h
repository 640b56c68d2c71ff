#pragma once

#include <nanobind/ndarray.h>

#include "hexcast/base/error.h"
#include "hexcast/base/tensor.h"

// Tensors to and from NumPy. Both directions copy.

namespace hexcast::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

inline nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_float(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::Bool) code = Code::Bool;
  if (dtype == DType::U8 || dtype == DType::U16) code = Code::UInt;
  if (dtype == DType::BF16) code = Code::Bfloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

inline Tensor tensor_of(const Array& array) {
  for (int code = 0; code <= static_cast<int>(DType::F64); ++code) {
    const auto dtype = static_cast<DType>(code);
    if (dlpack_type(dtype) != array.dtype()) continue;
    return {dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
            Bytes::copy_of(array.data(), array.nbytes())};
  }
  fail("an input has a dtype that hexcast lacks; convert it to float32 or int64");
}

/// NumPy has no bfloat16, so that becomes float32.
inline nb::object array_of(const Tensor& tensor) {
  Tensor plain = tensor.dtype() == DType::BF16 ? tensor.to(DType::F32) : tensor;
  const std::vector<size_t> shape(plain.shape().begin(), plain.shape().end());
  return nb::ndarray<nb::numpy>(plain.mutable_data(), shape.size(), shape.data(), {}, nullptr,
                                dlpack_type(plain.dtype()))
      .cast(nb::rv_policy::copy);
}

inline nb::list arrays_of(const Tensors& tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(array_of(tensor));
  return arrays;
}

}  // namespace hexcast::python
