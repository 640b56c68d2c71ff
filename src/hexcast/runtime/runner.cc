#include "hexcast/runtime/runner.h"

#include <chrono>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/ir/reference.h"

namespace hexcast::runtime {
namespace {

using Action = pte::Instruction::Kind;

uint64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

size_t byte_size_of(const pte::Value& value) {
  const size_t size = value.kind == pte::Value::Kind::Tensor ? bytes_for(value.dtype, value.shape) : 0;
  if (size > UINT32_MAX) fail("has the tensor {}, but the limit is 4 GiB", describe(value.dtype, value.shape));
  return size;
}

void check_fits_int32(const Bytes& integers) {
  for (size_t offset = 0; offset < integers.size(); offset += sizeof(int64_t)) {
    int64_t value = 0;
    std::memcpy(&value, integers.data() + offset, sizeof value);
    if (!std::in_range<int32_t>(value)) fail("the value {} would go to the NPU, whose integers have 32 bits", value);
  }
}

KernelGraph read_any_kernel(const pte::Method& method, const pte::Instruction& call, const Platform& platform) {
  try {
    return read_kernel_call(method, call);
  } catch (const Error&) {
    if (platform.read_foreign_kernel == nullptr) throw;
    return platform.read_foreign_kernel(method, call);
  }
}

}  // namespace

Runner::Runner(pte::Method method, const Platform& platform)
    : method_(std::move(method)), allocate_(platform.allocate) {
  std::ranges::for_each(method_.values, byte_size_of);
  read_instructions(platform);
  method_.delegates.clear();
  add_ports();
  memory_.resize(method_.values.size());
}

void Runner::read_instructions(const Platform& platform) {
  std::vector<pte::QnnDelegate> delegates;
  std::vector<std::shared_ptr<qnn::LoadedBinary>> binaries;
  for (const pte::Delegate& delegate : method_.delegates)
    binaries.push_back(platform.load(delegates.emplace_back(pte::unpack(delegate))));

  const auto note_use = [&](const pte::Indices& read, const pte::Indices& written) {
    read_values_.insert(read.begin(), read.end());
    written_values_.insert(written.begin(), written.end());
  };
  for (size_t i = 0; i < method_.instructions.size(); ++i) {
    const pte::Instruction& call = method_.instructions[i];
    if (call.kind == Action::Other) fail("has control flow, which hexcast does not run");
    if (call.kind == Action::Move) {
      moved_values_.insert(call.arguments.begin(), call.arguments.end());
    } else if (call.kind == Action::Kernel) {
      const KernelGraph& kernel = kernel_calls_[i] = read_any_kernel(method_, call, platform);
      note_use(kernel.inputs, kernel.outputs);
    } else {
      const bool by_position = delegates[call.index].from_context_binary;
      const auto added =
          delegate_calls_.try_emplace(i, binaries[call.index], method_, call.arguments, by_position).first;
      note_use(added->second.inputs(), added->second.outputs());
    }
  }
}

void Runner::add_ports() {
  std::set<int32_t> taken;
  const auto add = [&](int32_t index, bool is_output, std::vector<Port>& list) {
    const pte::Value& value = method_.values[index];
    if (value.kind != pte::Value::Kind::Tensor) return;
    Port& port = list.emplace_back(Port{value.dtype, value.shape});
    for (const auto& [instruction, call] : delegate_calls_) {
      if (const qnn::TensorSpec* tensor = call.tensor_for(index)) port.quantization = tensor->quantization;
    }
    // The caller's input must stay as it is, and its output must not be where a value lives between calls.
    const bool is_plain = taken.insert(index).second && !moved_values_.contains(index) && !value.data;
    ports_.push_back({index, is_plain && written_values_.contains(index) == is_output});
  };
  for (const int32_t index : method_.inputs) add(index, false, inputs_);
  for (const int32_t index : method_.outputs) add(index, true, outputs_);
}

void Runner::bind(size_t port, Bytes memory) {
  PortMemory& own = ports_.at(port);
  const pte::Value& value = method_.values[own.value];
  if (memory.size() != byte_size_of(value))
    fail("{} needs {} bytes, but the buffer has {}", describe(value.dtype, value.shape), byte_size_of(value),
         memory.size());
  if (own.is_in_place) memory_[own.value] = memory;
  own.bytes = std::move(memory);
}

Bytes Runner::memory_of(size_t port) {
  if (!ports_.at(port).bytes) prepare();
  return *ports_[port].bytes;
}

void Runner::prepare() {
  if (is_prepared_) return;
  std::set<int32_t> changing = written_values_;
  changing.insert(moved_values_.begin(), moved_values_.end());
  for (size_t i = 0; i < inputs_.size(); ++i) changing.insert(ports_[i].value);
  std::set<int32_t> used = changing;
  used.insert(read_values_.begin(), read_values_.end());
  for (const PortMemory& port : ports_) used.insert(port.value);
  for (const PortMemory& port : ports_) {
    if (port.is_in_place) used.erase(port.value);
  }

  pte::Indices own;
  std::vector<size_t> sizes;
  for (const int32_t index : used) {
    const pte::Value& value = method_.values[index];
    if (value.data && !changing.contains(index)) {
      memory_[index] = *value.data;
    } else {
      own.push_back(index);
      sizes.push_back(byte_size_of(value));
    }
  }
  for (const PortMemory& port : ports_) sizes.push_back(port.bytes ? 0 : byte_size_of(method_.values[port.value]));
  const std::vector<Bytes> parts = allocate_together(allocate_, sizes);
  for (size_t i = 0; i < own.size(); ++i) own_memory_[own[i]] = parts[i];
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (!ports_[i].bytes) bind(i, parts[own.size() + i]);
  }
  reset();
  for (auto& [instruction, call] : delegate_calls_) call.bind(memory_);
  is_prepared_ = true;
}

void Runner::reset() {
  for (auto& [index, bytes] : own_memory_) {
    memory_[index] = bytes;
    if (const std::optional<Bytes>& first = method_.values[index].data) {
      bytes.copy_from(*first);
    } else {
      std::fill_n(bytes.mutable_data(), bytes.size(), std::byte{0});
    }
  }
}

void Runner::call_delegate(DelegateCall& call) {
  for (const int32_t index : call.inputs()) {
    if (method_.values[index].dtype == DType::I64) check_fits_int32(memory_[index]);
  }
  call.bind(memory_)();
}

void Runner::call_kernel(const KernelGraph& kernel) {
  Tensors inputs;
  for (const int32_t index : kernel.inputs)
    inputs.emplace_back(method_.values[index].dtype, method_.values[index].shape, memory_[index]);
  const Tensors results = ir::run_reference(kernel.graph, inputs);
  for (size_t i = 0; i < kernel.outputs.size(); ++i) {
    const int32_t index = kernel.outputs[i];
    memory_[index].copy_from(results.at(i).to(method_.values[index].dtype).bytes());
  }
}

void Runner::record_instruction(int32_t index, uint64_t start, etdump::Run& record) const {
  const uint64_t end = now_ns();
  const pte::Instruction& call = method_.instructions[index];
  if (call.kind == Action::Kernel) {
    const pte::Kernel& kernel = method_.kernels[call.index];
    const std::string name = kernel.name.substr(kernel.name.rfind(':') + 1);
    record.events.push_back({format("{}{}.{}", etdump::kKernelPrefix, name, kernel.overload), index, start, end});
  } else if (call.kind == Action::Delegate) {
    record.events.push_back({std::string(etdump::kDelegateCall), index, start, end});
  }
}

void Runner::run_in_place(etdump::Run* record) {
  prepare();
  const uint64_t method_start = now_ns();
  for (const PortMemory& port : std::span(ports_).first(inputs_.size())) {
    if (!port.is_in_place) memory_[port.value].copy_from(*port.bytes);
  }
  for (size_t i = 0; i < method_.instructions.size(); ++i) {
    const pte::Instruction& call = method_.instructions[i];
    // No interrupt is taken between the moves that swap the buffers, so that they all happen or none does.
    if (call.kind != Action::Move) check_interrupt();
    const uint64_t start = now_ns();
    if (call.kind == Action::Delegate) {
      call_delegate(delegate_calls_.at(i));
    } else if (call.kind == Action::Move) {
      memory_[call.arguments[1]] = memory_[call.arguments[0]];
    } else {
      call_kernel(kernel_calls_.at(i));
    }
    if (record != nullptr) record_instruction(static_cast<int32_t>(i), start, *record);
  }
  for (PortMemory& port : std::span(ports_).subspan(inputs_.size())) {
    if (!port.is_in_place) port.bytes->copy_from(memory_[port.value]);
  }
  if (record == nullptr) return;
  record->events.push_back({std::string(etdump::kWholeMethod), -1, method_start, now_ns()});
  for (const auto& [index, call] : delegate_calls_) {
    for (const qnn::ProfileEvent& event : call.binary().last_profile())
      record->events.push_back({event.name, static_cast<int32_t>(index), 0, event.value, true});
  }
}

void Runner::check_inputs(const Tensors& given) const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (i == given.size() || given[i].dtype() != inputs_[i].dtype || given[i].shape() != inputs_[i].shape)
      fail("input {} must be {}", i, describe(inputs_[i].dtype, inputs_[i].shape));
  }
}

Tensors Runner::run(const Tensors& inputs, etdump::Run* record) {
  check_inputs(inputs);
  for (size_t i = 0; i < inputs_.size(); ++i) memory_of(i).copy_from(inputs[i].bytes());
  run_in_place(record);
  Tensors results;
  for (const Port& port : outputs_)
    results.push_back(Tensor(port.dtype, port.shape, memory_of(inputs_.size() + results.size())).clone());
  return results;
}

Tensors Runner::run_repeatedly(const Tensors& inputs, Repeats repeats, etdump::Dump& dump,
                               const std::function<void()>& after_each) {
  prepare();
  const std::vector<Bytes> places = memory_;
  std::map<int32_t, Bytes> contents;
  if (repeats.warm_up + repeats.iterations > 1) {
    for (const auto& [index, bytes] : own_memory_) contents[index] = Bytes::copy_of(bytes.text());
  }
  Tensors results;
  for (int64_t i = -repeats.warm_up; i < repeats.iterations; ++i) {
    memory_ = places;
    for (const auto& [index, bytes] : contents) own_memory_.at(index).copy_from(bytes);
    results = run(inputs, i < 0 ? nullptr : &dump.emplace_back(etdump::Run{std::string(etdump::kExecuteRun)}));
    if (after_each) after_each();
  }
  return results;
}

}  // namespace hexcast::runtime
