#pragma once

#include "hexcast/onnx/call.h"

// The inputs and outputs of a model keep their own dtypes, while the nodes between compute in float32.

namespace hexcast::onnx {

inline Value add_input(ir::Builder& builder, const ValueInfo& input, const Shape& shape) {
  return with_context("the input " + input.name, [&] {
    const DType dtype = dtype_for(input.type);
    if (element_type_of(dtype) != input.type)
      fail("has the type {}, which hexcast lacks for an input; use {}", name_of(input.type), name_of(dtype));
    if (element_count(shape) > kMostElements)
      fail("has the shape {}, which is too large for the NPU", to_string(shape));
    builder.set_origin(std::make_shared<ir::Origin>(ir::Origin{"the input " + input.name}));
    return Value{{cast(builder.input(input.name, {dtype, shape}), working_dtype(input.type))}, input.type};
  });
}

inline Var as_output(const Value& value, const ValueInfo& output) {
  return with_context("the output " + output.name, [&] {
    if (value.is_sequence || value.items.empty()) fail("is a sequence; return its tensors one by one");
    const ElementType type = output.type != ElementType::Undefined ? output.type : value.type;
    const DType dtype = dtype_for(type);
    if (element_type_of(dtype) != type)
      fail("has the type {}, which hexcast lacks for an output; use {}", name_of(type), name_of(dtype));
    const Var tensor = value.items[0];
    tensor.builder().set_origin(std::make_shared<ir::Origin>(ir::Origin{"the output"}));
    return cast(tensor, dtype);
  });
}

}  // namespace hexcast::onnx
