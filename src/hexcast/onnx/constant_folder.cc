#include "hexcast/onnx/constant_folder.h"

#include "hexcast/ir/reference.h"
#include "hexcast/onnx/call.h"

namespace hexcast::onnx {
namespace {

/// Roughly the arithmetic steps that a node takes, in units of one elementwise result.
double work_of(Var result) {
  const auto count = static_cast<double>(element_count(result.shape()));
  if (!result.producer()->is_matmul_or_conv()) return count;
  constexpr double kProductsPerUnit = 16;
  const Var weights = result.operand(1);
  const int64_t depth = result.made_by<ir::MatMul>() != nullptr ? result.operand(0).size(-1)
                                                                : element_count(weights.shape(), 1, weights.rank());
  return count * std::max(1.0, static_cast<double>(depth) / kProductsPerUnit);
}

}  // namespace

Var ConstantFolder::add(ir::Builder& builder, const Constant& constant, const std::string& name) {
  constexpr int64_t kUsesOfEachElement = 16;
  const Tensor data = to_tensor(constant).to(working_dtype(constant.type));
  budget_ += kUsesOfEachElement * data.size();
  return builder.constant(data, name);
}

void ConstantFolder::charge_for(Var value) {
  std::set<ir::ValueId> seen;
  Vars pending = {value};
  while (!pending.empty()) {
    const Var next = pending.back();
    pending.pop_back();
    if (next.is_constant() || !seen.insert(next.id()).second) continue;
    // The evaluation recurses, so its depth is limited too.
    if (work_of(next) > static_cast<double>(budget_) || std::ssize(seen) > kMostSteps) {
      throw LimitError(
          format("computes more constants than hexcast can hold, the last of the shape {}", to_string(next.shape())));
    }
    budget_ -= static_cast<int64_t>(work_of(next));
    std::ranges::copy(next.operands(), std::back_inserter(pending));
  }
}

std::optional<Tensor> ConstantFolder::evaluate(Var value) {
  if (value.depends_on_input()) return std::nullopt;
  if (element_count(value.shape()) == 0) return Tensor(value.dtype(), value.shape());
  charge_for(value);
  return try_evaluate(value);
}

Var ConstantFolder::fold(Var value) {
  if (value.is_constant()) return value;
  if (element_count(value.shape()) == 0) return value.builder().constant(Tensor(value.dtype(), value.shape()));
  if (value.depends_on_input()) return value;
  // The pass fold_constants moves quantized weights without rounding them again.
  const bool only_moves = value.made_by<ir::Reshape>() != nullptr || value.made_by<ir::Transpose>() != nullptr;
  if (only_moves && value.operand(0).is_constant() && value.operand(0).encoding()) return value;
  return value.builder().constant(evaluate(value).value(), value.encoding(), "");
}

}  // namespace hexcast::onnx
