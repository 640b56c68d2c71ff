#pragma once

#include "hexcast/ir/compose.h"
#include "hexcast/runtime/kernels.h"

namespace hexcast::runtime {

/// Reads a kernel call's arguments by their positions in its schema. Each tensor that is read becomes an input of a
/// graph, and a float of any width becomes a float32.
class KernelArguments {
 public:
  KernelArguments(const pte::Method& method, const pte::Instruction& call);

  ir::Var tensor(size_t position);
  ir::Vars tensors(size_t position);
  bool is_none(size_t position) const { return at(position).kind == pte::Value::Kind::None; }
  int64_t integer(size_t position) const;
  bool flag(size_t position) const { return integer(position) != 0; }
  double real(size_t position) const;
  Ints integers(size_t position) const;
  const std::string& text(size_t position) const { return at(position).text; }

  /// The dtype and the shape that the .pte declares for the first result.
  DType result_dtype() const;
  const Shape& result_shape() const { return method_.values[results_.at(0)].shape; }

  /// Adds an op, and returns its results.
  ir::Vars add(ir::Op op, const ir::Vars& inputs) { return builder_.add_node(std::move(op), inputs); }
  /// Gives the results their declared dtypes and shapes. Fails if one has another number of elements.
  KernelGraph finish(ir::Vars results);

 private:
  const pte::Value& at(size_t position) const;
  ir::Var input_for(int32_t index);

  const pte::Method& method_;
  const pte::Indices& arguments_;
  pte::Indices results_;
  pte::Indices inputs_;
  ir::Builder builder_;
};

}  // namespace hexcast::runtime
