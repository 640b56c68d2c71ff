#include "hexcast/aten/aliasing.h"

#include <set>
#include <span>

#include "hexcast/base/error.h"
#include "hexcast/ir/reference.h"

namespace hexcast::aten {
namespace {

using ir::Var;

Var replay(const ir::Node& step, Var source) {
  ir::Vars inputs = {source};
  for (size_t i = 1; i < step.inputs.size(); ++i) inputs.emplace_back(source.builder(), step.inputs[i]);
  return source.builder().add(step.op, inputs);
}

/// Returns `whole` with `part` written where the slice reads. Handles the axes from `axis` on.
Var put_slice(const ir::Slice& slice, Var whole, Var part, int64_t axis = 0) {
  if (axis == whole.rank()) return part;
  Ints positions;
  for (int64_t i = 0; i < slice.size[axis]; ++i) positions.push_back(slice.begin[axis] + i * slice.step[axis]);
  const Var section = narrow(whole, axis, slice.begin[axis], slice.size[axis], slice.step[axis]);
  return overwrite(whole, axis, positions, put_slice(slice, section, part, axis + 1));
}

/// Returns the step's input, changed so that the step gives `result`.
Var undo(const ir::Node& step, Var input, Var result) {
  if (step.applies(ir::kNeg)) return -result;
  if (step.as<ir::Reshape>() != nullptr) return reshape(result, input.shape());
  if (const auto* op = step.as<ir::Transpose>()) return transpose(result, inverse(op->order));
  if (const auto* op = step.as<ir::Slice>()) return put_slice(*op, input, result);
  const auto* op = step.as<ir::Gather>();
  if (op == nullptr) fail("writes to an expanded tensor; clone it first");
  const Ints positions = ir::try_evaluate({input.builder(), step.inputs[1]}).value().to_vector<int64_t>();
  return overwrite(input, op->axis, positions,
                   reshape(result, with_item(input.shape(), op->axis, std::ssize(positions))));
}

Var write_through(std::span<const ir::Node* const> steps, Var base, Var value) {
  if (steps.empty()) return value;
  return undo(*steps.front(), base, write_through(steps.subspan(1), replay(*steps.front(), base), value));
}

}  // namespace

Variable::Variable(Var value, std::shared_ptr<Variable> base)
    : value_(value), base_(std::move(base)), base_value_(base_->read()) {
  for (Var at = value; at != *base_value_; at = at.operand(0)) {
    if (at.producer() == nullptr) fail("internal error: a view does not come from its base");
    steps_.insert(steps_.begin(), at.producer());
  }
}

Variable::Variable(std::shared_ptr<Variable> real, std::shared_ptr<Variable> imaginary)
    : parts_{std::move(real), std::move(imaginary)},
      part_values_{parts_[0]->read(), parts_[1]->read()},
      value_(stack(part_values_, -1)) {}

std::shared_ptr<Variable> Variable::part(const std::shared_ptr<Variable>& pairs, int64_t index) {
  if (!pairs->parts_.empty()) return pairs->parts_.at(index);
  return std::make_shared<Variable>(select(pairs->read(), -1, index), pairs);
}

Var Variable::read() {
  if (!parts_.empty()) {
    const ir::Vars current = {parts_[0]->read(), parts_[1]->read()};
    if (current != part_values_) value_ = stack(part_values_ = current, -1);
  }
  if (base_ == nullptr) return value_;
  if (const Var current = base_->read(); current != base_value_) {
    base_value_ = value_ = current;
    for (const ir::Node* step : steps_) value_ = replay(*step, value_);
  }
  return value_;
}

void Variable::write(Var value) {
  for (int64_t i = 0; i < std::ssize(parts_); ++i) parts_[i]->write(select(value, -1, i));
  value_ = value;
  if (base_ == nullptr) return;
  base_value_ = write_through(steps_, base_->read(), value);
  base_->write(*base_value_);
}

bool is_viewable(const torch::TensorMeta& from, const Shape& to) {
  // Wherever two axes are not contiguous in memory, the new shape must have a boundary between axes too.
  std::set<int64_t> borders;
  for (int64_t axis = 0; axis <= std::ssize(to); ++axis) borders.insert(element_count(to, 0, axis));
  std::optional<int64_t> outer_stride;
  for (int64_t axis = 0; axis < std::ssize(from.strides); ++axis) {
    if (from.shape[axis] == 1) continue;
    const bool has_gap = outer_stride && *outer_stride != from.strides[axis] * from.shape[axis];
    if (has_gap && !borders.contains(element_count(from.shape, 0, axis))) return false;
    outer_stride = from.strides[axis];
  }
  return true;
}

bool have_same_layout(const torch::TensorMeta& a, const torch::TensorMeta& b) {
  return a.dtype == b.dtype && a.part_dtype == b.part_dtype && a.strides == b.strides;
}

}  // namespace hexcast::aten
