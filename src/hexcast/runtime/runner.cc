#include "hexcast/runtime/runner.h"

#include <chrono>
#include <cstdlib>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"

namespace hexcast::runtime {
namespace {

/// The number that follows `marker` in a tensor's name.
std::optional<int64_t> number_after(const std::string& name, std::string_view marker) {
  const size_t at = name.find(marker);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoll(name.c_str() + at + marker.size(), nullptr, 10);
}

uint64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void check_fits_int32(const Tensor& tensor) {
  if (tensor.dtype() != DType::I64) return;
  for (const int64_t value : tensor.values<int64_t>()) {
    if (!std::in_range<int32_t>(value)) fail("the value {} would go to the NPU, whose integers have 32 bits", value);
  }
}

}  // namespace

Runner::Runner(pte::Method method, const Loader& load) : method_(std::move(method)) {
  for (const pte::Value& value : method_.values) {
    if (value.kind != pte::Value::Kind::Tensor) {
      tensors_.emplace_back();
    } else {
      tensors_.push_back(value.data ? Tensor(value.dtype, value.shape, *value.data)
                                    : Tensor::full(value.dtype, value.shape, 0));
    }
  }
  std::vector<pte::QnnDelegate> delegates;
  for (const pte::Delegate& delegate : method_.delegates)
    binaries_.push_back(load(delegates.emplace_back(pte::unpack(delegate))));
  for (size_t i = 0; i < method_.instructions.size(); ++i) {
    const pte::Instruction& call = method_.instructions[i];
    if (call.kind == pte::Instruction::Kind::Other) fail("has control flow, which hexcast does not run");
    if (call.kind == pte::Instruction::Kind::Delegate)
      bindings_[i] = bind(call, delegates[call.index].from_context_binary);
  }
}

Runner::Binding Runner::bind(const pte::Instruction& call, bool by_position) {
  Binding binding = {binaries_[call.index].get(), {}, {}};
  const std::vector<qnn::GraphInfo>& graphs = binding.binary->info().graphs;
  const auto graph = std::ranges::find(graphs, method_.name, &qnn::GraphInfo::name);
  if (graph == graphs.end()) fail("its context binary has no graph named {}", method_.name);

  size_t next_argument = 0;
  std::map<int64_t, int32_t> own_buffers;
  const auto value_for = [&](const qnn::TensorSpec& tensor, bool takes_argument) {
    const std::optional<int64_t> buffer = number_after(tensor.name, "mutbuf_");
    if (buffer && own_buffers.contains(*buffer)) return own_buffers[*buffer];
    if (buffer || !takes_argument) {
      tensors_.push_back(Tensor::full(storage_of(tensor.type), tensor.shape, 0));
      return own_buffers[buffer.value_or(-1)] = static_cast<int32_t>(tensors_.size() - 1);
    }
    if (next_argument == call.arguments.size()) fail("a delegate call has fewer arguments than its graph has tensors");
    const int32_t index = call.arguments[next_argument++];
    quantizations_[index] = tensor.quantization;
    return index;
  };

  // Inputs take their arguments in the order of the number in their names; outputs in the binary's order.
  Ints order = sequence(0, std::ssize(graph->inputs));
  if (!by_position)
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return number_after(graph->inputs[i].name, "_"); });
  binding.inputs.resize(order.size());
  for (const int64_t i : order) binding.inputs[i] = value_for(graph->inputs[i], true);
  for (const qnn::TensorSpec& output : graph->outputs)
    binding.outputs.push_back(value_for(output, by_position || output.name.starts_with("output_")));
  return binding;
}

std::vector<Port> Runner::ports(const pte::Indices& indices) const {
  std::vector<Port> result;
  for (const int32_t index : indices) {
    if (method_.values[index].kind != pte::Value::Kind::Tensor) continue;
    const auto known = quantizations_.find(index);
    result.push_back({tensors_[index].dtype(), tensors_[index].shape(),
                      known != quantizations_.end() ? known->second : qnn::Quantization()});
  }
  return result;
}

void Runner::call_delegate(const Binding& binding) {
  std::vector<Bytes> inputs;
  for (const int32_t index : binding.inputs) {
    check_fits_int32(tensors_[index]);
    inputs.push_back(tensors_[index].bytes());
  }
  const std::vector<Bytes> outputs = binding.binary->execute(method_.name, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor& tensor = tensors_[binding.outputs[i]];
    tensor = Tensor(tensor.dtype(), tensor.shape(), outputs[i]);
  }
}

void Runner::record_instruction(int32_t index, uint64_t start, etdump::Run& record) const {
  const uint64_t end = now_ns();
  const pte::Instruction& call = method_.instructions[index];
  if (call.kind == pte::Instruction::Kind::Kernel) {
    const pte::Kernel& kernel = method_.kernels[call.index];
    const std::string name = kernel.name.substr(kernel.name.rfind(':') + 1);
    record.events.push_back({format("{}{}.{}", etdump::kKernelPrefix, name, kernel.overload), index, start, end});
  } else if (call.kind == pte::Instruction::Kind::Delegate) {
    record.events.push_back({std::string(etdump::kDelegateCall), index, start, end});
  }
}

void Runner::check_inputs(const Tensors& given) const {
  const std::vector<Port> expected = inputs();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (i == given.size() || given[i].dtype() != expected[i].dtype || given[i].shape() != expected[i].shape)
      fail("input {} must be {}", i, describe(expected[i].dtype, expected[i].shape));
  }
}

Tensors Runner::run(const Tensors& inputs, etdump::Run* record) {
  check_inputs(inputs);
  const uint64_t method_start = now_ns();
  size_t next = 0;
  for (const int32_t index : method_.inputs) {
    if (method_.values[index].kind == pte::Value::Kind::Tensor) tensors_[index] = inputs[next++];
  }
  for (size_t i = 0; i < method_.instructions.size(); ++i) {
    const pte::Instruction& call = method_.instructions[i];
    // No interrupt is taken between the moves that swap the buffers, so that they all happen or none does.
    if (call.kind != pte::Instruction::Kind::Move) check_interrupt();
    const uint64_t start = now_ns();
    if (call.kind == pte::Instruction::Kind::Delegate) {
      call_delegate(bindings_[i]);
    } else if (call.kind == pte::Instruction::Kind::Move) {
      tensors_[call.arguments[1]] = tensors_[call.arguments[0]];
    } else {
      call_kernel(method_, call, tensors_);
    }
    if (record != nullptr) record_instruction(static_cast<int32_t>(i), start, *record);
  }
  if (record != nullptr) {
    record->events.push_back({std::string(etdump::kWholeMethod), -1, method_start, now_ns()});
    for (const auto& [index, binding] : bindings_) {
      for (const qnn::ProfileEvent& event : binding.binary->last_profile())
        record->events.push_back({event.name, static_cast<int32_t>(index), 0, event.value, true});
    }
  }
  Tensors outputs;
  for (const int32_t index : method_.outputs) {
    if (method_.values[index].kind == pte::Value::Kind::Tensor) outputs.push_back(tensors_[index]);
  }
  return outputs;
}

Tensors Runner::run_repeatedly(const Tensors& inputs, Repeats repeats, etdump::Dump& dump,
                               const std::function<void()>& after_each) {
  // A shallow copy suffices, as a call replaces tensors and never writes into them.
  const Tensors before = tensors_;
  Tensors outputs;
  for (int64_t i = -repeats.warm_up; i < repeats.iterations; ++i) {
    tensors_ = before;
    outputs = run(inputs, i < 0 ? nullptr : &dump.emplace_back(etdump::Run{std::string(etdump::kExecuteRun)}));
    if (after_each) after_each();
  }
  return outputs;
}

}  // namespace hexcast::runtime
