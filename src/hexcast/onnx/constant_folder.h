#pragma once

#include "hexcast/base/error.h"
#include "hexcast/formats/onnx/model.h"
#include "hexcast/onnx/value.h"

namespace hexcast::onnx {

/// Computes constants while the graph is imported, as shapes and axes come from them. A small file can describe a huge
/// amount of such work, so there is a budget.
class ConstantFolder {
 public:
  /// Each constant of the file raises the budget, as a model may well transpose and rescale all its weights.
  Var add(ir::Builder& builder, const Constant& constant, const std::string& name);

  /// Returns nothing if the value depends on an input.
  std::optional<Tensor> evaluate(Var value);

  /// Returns a constant in place of a value that depends on no input, and any other value itself.
  Var fold(Var value);

 private:
  void charge_for(Var value);

  int64_t budget_ = int64_t{1} << 28;
};

/// A limit that ends the import at once.
class LimitError : public Error {
 public:
  using Error::Error;
};

}  // namespace hexcast::onnx
