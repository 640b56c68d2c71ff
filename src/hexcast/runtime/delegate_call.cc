#include "hexcast/runtime/delegate_call.h"

#include <cstdlib>
#include <map>

#include "hexcast/base/error.h"

namespace hexcast::runtime {
namespace {

/// The number that follows `marker` in a tensor's name.
std::optional<int64_t> number_after(const std::string& name, std::string_view marker) {
  const size_t at = name.find(marker);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoll(name.c_str() + at + marker.size(), nullptr, 10);
}

bool uses_buffers(const pte::Indices& values, const std::vector<Bytes>& memory, const std::vector<Bytes>& buffers) {
  return std::ranges::equal(values, buffers, [&](int32_t value, const Bytes& buffer) {
    return memory[value].data() == buffer.data() && memory[value].size() == buffer.size();
  });
}

}  // namespace

DelegateCall::DelegateCall(std::shared_ptr<qnn::LoadedBinary> binary, pte::Method& method,
                           const pte::Indices& arguments, bool by_position)
    : binary_(std::move(binary)),
      graph_(by_position ? &graph_of_method(binary_->info(), method.name) : &binary_->graph(method.name)) {
  size_t next_argument = 0;
  std::map<int64_t, int32_t> own_buffers;
  const auto value_for = [&](const qnn::TensorSpec& tensor, bool takes_argument) {
    const std::optional<int64_t> buffer = number_after(tensor.name, "mutbuf_");
    if (buffer && own_buffers.contains(*buffer)) return own_buffers[*buffer];
    if (buffer || !takes_argument) {
      method.values.push_back(
          {.kind = pte::Value::Kind::Tensor, .dtype = storage_of(tensor.type), .shape = tensor.shape});
      return own_buffers[buffer.value_or(-1)] = static_cast<int32_t>(method.values.size() - 1);
    }
    if (next_argument == arguments.size()) fail("a delegate call has fewer arguments than its graph has tensors");
    const pte::Value& value = method.values[arguments[next_argument]];
    if (value.kind != pte::Value::Kind::Tensor || bytes_for(value.dtype, value.shape) != tensor.byte_size())
      fail("the tensor {} needs {} bytes, but its argument is {}", tensor.name, tensor.byte_size(),
           describe(value.dtype, value.shape));
    return arguments[next_argument++];
  };

  // Inputs take their arguments in the order of the number in their names; outputs in the binary's order.
  Ints order = sequence(0, std::ssize(graph_->inputs));
  if (!by_position)
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return number_after(graph_->inputs[i].name, "_"); });
  inputs_.resize(order.size());
  for (const int64_t i : order) inputs_[i] = value_for(graph_->inputs[i], true);
  for (const qnn::TensorSpec& output : graph_->outputs)
    outputs_.push_back(value_for(output, by_position || output.name.starts_with("output_")));
}

const qnn::TensorSpec* DelegateCall::tensor_for(int32_t value) const {
  if (const auto found = std::ranges::find(inputs_, value); found != inputs_.end())
    return &graph_->inputs[found - inputs_.begin()];
  const auto found = std::ranges::find(outputs_, value);
  return found != outputs_.end() ? &graph_->outputs[found - outputs_.begin()] : nullptr;
}

const qnn::LoadedBinary::Call& DelegateCall::bind(const std::vector<Bytes>& memory) {
  for (const Bound& bound : recent_) {
    if (uses_buffers(inputs_, memory, bound.inputs) && uses_buffers(outputs_, memory, bound.outputs)) return bound.call;
  }
  Bound bound;
  for (const int32_t value : inputs_) bound.inputs.push_back(memory[value]);
  for (const int32_t value : outputs_) bound.outputs.push_back(memory[value]);
  bound.call = binary_->bind(graph_->name, bound.inputs, bound.outputs);
  // A changing buffer alternates between two places, and so may an app's input.
  constexpr size_t kMostKept = 4;
  if (recent_.size() == kMostKept) recent_.pop_back();
  return recent_.emplace_front(std::move(bound)).call;
}

}  // namespace hexcast::runtime
