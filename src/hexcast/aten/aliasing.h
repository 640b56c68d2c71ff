#pragma once

#include <memory>

#include "hexcast/formats/torch/program.h"
#include "hexcast/ir/compose.h"

namespace hexcast::aten {

/// A PyTorch tensor: memory that can be written, perhaps through a view of another. Each write makes new IR values
/// for it and for its bases, and a view catches up with its base when it is next read.
class Variable {
 public:
  explicit Variable(ir::Var value) : value_(value) {}
  /// `value` must come from the base's current value by ops that only move elements.
  Variable(ir::Var value, std::shared_ptr<Variable> base);

  ir::Var read();
  void write(ir::Var value);

 private:
  ir::Var value_;
  std::shared_ptr<Variable> base_;
  std::optional<ir::Var> base_value_;
  /// The nodes from the base to the view.
  std::vector<const ir::Node*> steps_;
};

/// Whether PyTorch's reshape gives a view of a tensor with these strides, and no copy.
bool is_viewable(const torch::TensorMeta& from, const Shape& to);

bool have_same_layout(const torch::TensorMeta& a, const torch::TensorMeta& b);

}  // namespace hexcast::aten
