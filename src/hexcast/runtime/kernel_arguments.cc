#include "hexcast/runtime/kernel_arguments.h"

#include "hexcast/base/error.h"

namespace hexcast::runtime {
namespace {

using ValueKind = pte::Value::Kind;

[[noreturn]] void fail_as_unsuitable() { fail("its arguments are not those that hexcast writes"); }

int64_t integer_in(const pte::Value& value) {
  // Sizes and axes in a .pte have 32 bits, so arithmetic on them cannot overflow.
  const bool is_integer = value.kind == ValueKind::Int || value.kind == ValueKind::Bool;
  if (!is_integer || value.integer < INT32_MIN || value.integer > INT32_MAX) fail_as_unsuitable();
  return value.integer;
}

}  // namespace

pte::Indices results_of(const pte::Method& method, const pte::Instruction& call) {
  if (call.arguments.size() < 2) fail("a call of {} lacks its arguments", method.kernels[call.index].name);
  const pte::Value& returned = method.values[call.arguments.back()];
  const pte::Indices results =
      returned.kind == ValueKind::Tensor ? pte::Indices{call.arguments.back()} : returned.items;
  const auto is_tensor = [&](int32_t index) { return index >= 0 && method.values[index].kind == ValueKind::Tensor; };
  if (results.empty() || !std::ranges::all_of(results, is_tensor))
    fail("a call of {} returns no tensor", method.kernels[call.index].name);
  return results;
}

KernelArguments::KernelArguments(const pte::Method& method, const pte::Instruction& call)
    : method_(method), arguments_(call.arguments), results_(results_of(method, call)) {}

const pte::Value& KernelArguments::at(size_t position) const {
  if (position >= arguments_.size()) fail_as_unsuitable();
  return method_.values[arguments_[position]];
}

ir::Var KernelArguments::input_for(int32_t index) {
  if (index < 0 || method_.values[index].kind != ValueKind::Tensor) fail_as_unsuitable();
  const pte::Value& value = method_.values[index];
  inputs_.push_back(index);
  const ir::Var input = builder_.input("argument", {value.dtype, value.shape});
  return is_float(value.dtype) ? cast(input, DType::F32) : input;
}

ir::Var KernelArguments::tensor(size_t position) {
  if (at(position).kind != ValueKind::Tensor) fail_as_unsuitable();
  return input_for(arguments_[position]);
}

ir::Vars KernelArguments::tensors(size_t position) {
  ir::Vars list;
  for (const int32_t index : at(position).items) list.push_back(input_for(index));
  if (list.empty()) fail_as_unsuitable();
  return list;
}

int64_t KernelArguments::integer(size_t position) const { return integer_in(at(position)); }

double KernelArguments::real(size_t position) const {
  const pte::Value& value = at(position);
  if (value.kind != ValueKind::Double && value.kind != ValueKind::Int) fail_as_unsuitable();
  return value.kind == ValueKind::Double ? value.real : static_cast<double>(value.integer);
}

Ints KernelArguments::integers(size_t position) const {
  if (at(position).kind != ValueKind::IntList) fail_as_unsuitable();
  Ints list;
  for (const int32_t index : at(position).items) list.push_back(integer_in(method_.values[index]));
  return list;
}

DType KernelArguments::result_dtype() const {
  const DType dtype = method_.values[results_.at(0)].dtype;
  return is_float(dtype) ? DType::F32 : dtype;
}

KernelGraph KernelArguments::finish(ir::Vars results) {
  if (results.size() != results_.size()) fail_as_unsuitable();
  for (size_t i = 0; i < results.size(); ++i) {
    const pte::Value& declared = method_.values[results_[i]];
    if (element_count(results[i].shape()) != element_count(declared.shape)) fail_as_unsuitable();
    results[i] = cast(reshape(results[i], declared.shape), declared.dtype);
  }
  return {std::move(builder_).finish(results), inputs_, results_};
}

}  // namespace hexcast::runtime
