#include "hexcast/ir/op.h"

#include <utility>

#include "hexcast/base/error.h"

namespace hexcast::ir {
namespace {

template <class T>
Types infer_in_layout(const T& op, const Types& inputs) {
  if constexpr (SpatialOp<T>) {
    if (op.channels_last) {
      const Ints order = channels_last_order(inputs.at(0).rank());
      Types channels_first = inputs;
      channels_first[0].shape = permuted(inputs[0].shape, inverse(order));
      Types outputs = op.infer(channels_first);
      outputs[0].shape = permuted(outputs[0].shape, order);
      return outputs;
    }
  }
  return op.infer(inputs);
}

template <class T>
void evaluate_in_layout(const T& op, const Tensors& inputs, Tensors& outputs) {
  if constexpr (SpatialOp<T>) {
    if (op.channels_last) {
      const Ints order = channels_last_order(inputs[0].rank());
      Tensors channels_first_inputs = inputs;
      channels_first_inputs[0] = inputs[0].transposed(inverse(order));
      Tensors channels_first_outputs = {Tensor(outputs[0].dtype(), permuted(outputs[0].shape(), inverse(order)))};
      op.evaluate(channels_first_inputs, channels_first_outputs);
      Transpose{order}.evaluate(channels_first_outputs, outputs);
      return;
    }
  }
  op.evaluate(inputs, outputs);
}

}  // namespace

Ints channels_last_order(int64_t rank) { return joined(joined({0}, sequence(2, rank)), {1}); }

bool set_channels_last(Op& op, bool channels_last) {
  const auto set = [&]<class T>(T& each) {
    if constexpr (SpatialOp<T>) return std::exchange(each.channels_last, channels_last) != channels_last;
    return false;
  };
  return std::visit(set, op);
}

std::string_view name_of(const Op& op) {
  return std::visit([](const auto& each) { return each.name(); }, op);
}

Flow flow_of(const Op& op) {
  return std::visit([](const auto& each) { return each.flow(); }, op);
}

Traits traits_of(const Op& op) {
  const auto declared = []<class T>(const T&) {
    if constexpr (requires { T::kTraits; }) return T::kTraits;
    return Traits();
  };
  return std::visit(declared, op);
}

Types infer(const Op& op, const Types& inputs) {
  try {
    return std::visit([&](const auto& each) { return infer_in_layout(each, inputs); }, op);
  } catch (const Error& error) {
    std::vector<std::string> given;
    for (const Type& input : inputs) given.push_back(describe(input.dtype, input.shape));
    fail("{} of {} {}", name_of(op), join(given, ", "), error.what());
  }
}

void evaluate(const Op& op, const Tensors& inputs, Tensors& outputs) {
  if (outputs.front().size() == 0) return;
  std::visit([&](const auto& each) { evaluate_in_layout(each, inputs, outputs); }, op);
}

}  // namespace hexcast::ir
