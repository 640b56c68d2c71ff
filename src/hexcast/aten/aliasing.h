#pragma once

#include <memory>

#include "hexcast/formats/torch/program.h"
#include "hexcast/ir/compose.h"

namespace hexcast::aten {

/// A PyTorch tensor: memory that can be written, perhaps through a view of another tensor. Each write makes new IR
/// values for the tensor and for its bases. A view catches up with its base when the view is next read.
class Variable {
 public:
  explicit Variable(ir::Var value) : value_(value) {}
  /// Makes a view. `value` must come from the base's current value by ops that only move or negate elements.
  Variable(ir::Var value, std::shared_ptr<Variable> base);
  /// Makes a complex tensor. It is read and written as (real, imaginary) pairs along an extra last axis.
  Variable(std::shared_ptr<Variable> real, std::shared_ptr<Variable> imaginary);

  ir::Var read();
  void write(ir::Var value);

  /// A view of the real (0) or imaginary (1) part of a variable that holds pairs.
  static std::shared_ptr<Variable> part(const std::shared_ptr<Variable>& pairs, int64_t index);

 private:
  std::vector<std::shared_ptr<Variable>> parts_;
  /// The values of the parts from which `value_` was last stacked.
  ir::Vars part_values_;
  ir::Var value_;
  std::shared_ptr<Variable> base_;
  std::optional<ir::Var> base_value_;
  /// The nodes from the base to the view.
  std::vector<const ir::Node*> steps_;
};

/// Whether PyTorch's reshape of a tensor with these strides returns a view rather than a copy.
bool is_viewable(const torch::TensorMeta& from, const Shape& to);

bool have_same_layout(const torch::TensorMeta& a, const torch::TensorMeta& b);

}  // namespace hexcast::aten
