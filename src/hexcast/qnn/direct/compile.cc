#include <bit>
#include <cstdlib>

#include "hexcast/base/error.h"
#include "hexcast/qnn/direct/backend.h"
#include "hexcast/qnn/direct/config_list.h"
#include "hexcast/qnn/direct/records.h"

namespace hexcast::qnn {
namespace {

/// An op record, with the arrays that it points to.
struct OpRecord {
  OpRecord(const Operation& operation, const std::vector<abi::Tensor>& tensors) : operation(operation) {
    for (const Parameter& each : operation.parameters) parameters.push_back(records.parameter(each, operation.name));
    for (const size_t index : operation.inputs) inputs.push_back(tensors.at(index));
    for (const size_t index : operation.outputs) outputs.push_back(tensors.at(index));
  }

  abi::Op get() const {
    return {.name = operation.name.c_str(),
            .type = operation.type.c_str(),
            .parameter_count = static_cast<uint32_t>(parameters.size()),
            .parameters = parameters.data(),
            .input_count = static_cast<uint32_t>(inputs.size()),
            .inputs = inputs.data(),
            .output_count = static_cast<uint32_t>(outputs.size()),
            .outputs = outputs.data()};
  }

  const Operation& operation;
  Records records;
  std::vector<abi::Parameter> parameters;
  std::vector<abi::Tensor> inputs;
  std::vector<abi::Tensor> outputs;
};

std::optional<uint64_t> find_latency(const Library& library, std::span<const uint64_t> events) {
  constexpr uint32_t kEstimatedMicroseconds = 2019;
  for (const uint64_t id : events) {
    abi::Event event = {};
    library.call(abi::kEventData, id, &event);
    if (event.type == kEstimatedMicroseconds) return event.value;
    const uint64_t* children = nullptr;
    uint32_t count = 0;
    library.call(abi::kSubEvents, id, &children, &count);
    if (const auto found = find_latency(library, {children, count})) return found;
  }
  return std::nullopt;
}

/// The traffic to and from main memory comes only through the log of `graphFinalize`.
Costs read_costs(const Library& library, abi::Handle profile) {
  Costs costs;
  for (const Library::LogLine& line : Library::take_log()) {
    const auto read = [&](std::string_view key, uint64_t& figure) {
      const size_t at = line.text.find(key);
      if (at != std::string::npos) figure = std::strtoull(line.text.c_str() + at + key.size(), nullptr, 10);
    };
    read("read_total_bytes=", costs.read_bytes);
    read("write_total_bytes=", costs.written_bytes);
  }
  const uint64_t* events = nullptr;
  uint32_t count = 0;
  library.call(abi::kEvents, profile, &events, &count);
  costs.microseconds = find_latency(library, {events, count});
  return costs;
}

}  // namespace

std::vector<std::string> Backend::validate(const Graph& graph) const {
  Records records;
  std::vector<abi::Tensor> tensors;
  for (const TensorSpec& spec : graph.tensors) tensors.push_back(records.tensor(spec));
  std::vector<std::string> reasons;
  for (const Operation& operation : graph.operations) {
    Library::take_log();
    const abi::Status status = library_.try_call(abi::kValidateOp, backend_.get(), OpRecord(operation, tensors).get());
    std::string reason = status == 0 ? "" : Library::take_errors();
    if (status != 0 && reason.empty()) reason = format("status {}", status);
    reasons.push_back(reason);
  }
  return reasons;
}

void Backend::begin_binary(bool share_weights) {
  constexpr uint32_t kSharingOption = 1;
  const ConfigList sharing({abi::HtpSetting{kSharingOption, {1}}});
  library_.call(abi::kContextCreate, backend_.get(), device_.get(), share_weights ? sharing.get() : nullptr,
                &compiled_context_);
}

Costs Backend::add_graph(Graph graph) const {
  constexpr uint32_t kOptimizationOption = 1;
  constexpr uint32_t kLevelType = 3;
  constexpr uint32_t kVtcmOption = 3;
  const auto level = std::bit_cast<uint32_t>(static_cast<float>(graph.optimization_level));
  const ConfigList settings({{kOptimizationOption, {kLevelType, level}}, {kVtcmOption, {chip_.vtcm_mb}}});

  abi::Handle handle = nullptr;
  library_.call(abi::kGraphCreate, compiled_context_, graph.name.c_str(), settings.get(), &handle);

  Records records;
  std::vector<abi::Tensor> tensors;
  for (TensorSpec& spec : graph.tensors) {
    library_.call(abi::kTensorCreate, handle, &tensors.emplace_back(records.tensor(spec)));
  }
  for (const Operation& operation : graph.operations) {
    OpRecord record(operation, tensors);
    with_context(operation.name, [&] {
      for (abi::Parameter& parameter : record.parameters) {
        if (parameter.is_tensor != 0) library_.call(abi::kTensorCreate, handle, &parameter.tensor);
      }
      library_.call(abi::kAddNode, handle, record.get());
    });
  }
  graph = {};

  abi::Handle profile = nullptr;
  library_.call(abi::kProfileCreate, backend_.get(), 1, &profile);
  library_.call(abi::kFinalize, handle, profile, nullptr);
  return read_costs(library_, profile);
}

Bytes Backend::finish_binary() const {
  uint64_t size = 0;
  library_.call(abi::kBinarySize, compiled_context_, &size);
  Bytes binary = Bytes::allocate(size);
  library_.call(abi::kGetBinary, compiled_context_, binary.mutable_data(), binary.size(), &size);
  return binary.slice(0, size);
}

}  // namespace hexcast::qnn
