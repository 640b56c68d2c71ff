#include <map>

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/tensor.h"
#include "hexcast/qnn/direct/backend.h"
#include "hexcast/qnn/direct/records.h"
#include "hexcast/qnn/direct/shared_memory.h"
#include "hexcast/qnn/status.h"

namespace hexcast::qnn {
namespace {

/// The records stay valid for as long as the process lives.
const abi::BinaryInfo& read_metadata(const Path& folder, const Bytes& binary) {
  const Library system = Library::open_system(folder);
  abi::Handle handle = nullptr;
  system.call(abi::kSystemCreate, &handle);
  const abi::BinaryInfo* info = nullptr;
  uint64_t size = 0;
  if (system.try_call(abi::kBinaryInfo, handle, binary.data(), binary.size(), &info, &size) != 0 || info == nullptr) {
    fail("is not a QNN context binary, or is cut short");
  }
  if (info->version > 3) fail("its context binary has version {}, and hexcast reads up to 3", info->version);
  return *info;
}

std::span<const abi::GraphInfo> graphs_of(const abi::BinaryInfo& info) {
  const abi::BinaryInfo::Graphs& graphs = info.version == 3 ? info.current.graphs : info.older.graphs;
  return {graphs.items, graphs.count};
}

BinaryInfo to_plain(const abi::BinaryInfo& source) {
  BinaryInfo info = {release_of(source.build != nullptr ? source.build : "")};
  if (source.version == 3) {
    const abi::BinaryInfo::Note* note = source.current.note;
    info.soc_model = source.current.soc_model;
    if (note != nullptr && source.current.note_size >= sizeof *note && note->version == 1) info.arch = note->arch;
  }
  for (const abi::GraphInfo& graph : graphs_of(source)) {
    GraphInfo& plain = info.graphs.emplace_back(GraphInfo{graph.name});
    for (uint32_t i = 0; i < graph.input_count; ++i) plain.inputs.push_back(read_record(graph.inputs[i]));
    for (uint32_t i = 0; i < graph.output_count; ++i) plain.outputs.push_back(read_record(graph.outputs[i]));
  }
  return info;
}

size_t byte_size(const abi::Tensor& tensor) {
  const TensorSpec spec = read_record(tensor);
  return bytes_for(storage_of(spec.type), spec.shape);
}

abi::Tensor with_buffer(abi::Tensor tensor, const Bytes& buffer) {
  // The libraries read past the end of a buffer that is too short.
  if (buffer.size() != byte_size(tensor)) {
    fail("the tensor {} needs {} bytes, but got {}", tensor.name, byte_size(tensor), buffer.size());
  }
  tensor.memory_type = 0;
  tensor.data = buffer.data();
  tensor.data_size = buffer.size();
  return tensor;
}

/// Collects profile events, including each operator's, which are children of the total cycle count. Units get
/// ExecuTorch's names.
void read_events(const Library& library, std::span<const uint64_t> ids, std::vector<ProfileEvent>& events) {
  constexpr uint32_t kAllCycles = 3003;
  const std::map<uint32_t, std::string> units = {{1, " (us)"}, {2, " (bytes)"}, {4, " (count)"}};
  for (const uint64_t id : ids) {
    abi::Event event = {};
    library.call(abi::kEventData, id, &event);
    const std::string label = event.label != nullptr ? event.label : "";
    events.push_back({label + (units.contains(event.unit) ? units.at(event.unit) : ""), event.value});
    if (event.type != kAllCycles) continue;
    const uint64_t* children = nullptr;
    uint32_t count = 0;
    library.call(abi::kSubEvents, id, &children, &count);
    read_events(library, {children, count}, events);
  }
}

class Context : public LoadedBinary {
 public:
  Context(Library library, abi::Handle handle, abi::Handle profile, const abi::BinaryInfo& metadata, Bytes binary)
      : library_(library),
        handle_(handle),
        profile_(profile),
        metadata_(metadata),
        info_(to_plain(metadata)),
        binary_(std::move(binary)) {
    for (const GraphInfo& graph : info_.graphs)
      library_.call(abi::kGraphRetrieve, handle_, graph.name.c_str(), &graph_handles_.emplace_back());
  }

  void share_buffers() {
    try {
      for (const abi::GraphInfo& graph : graphs_of(metadata_)) {
        for (const auto& list : {std::span(graph.inputs, graph.input_count), {graph.outputs, graph.output_count}}) {
          for (const abi::Tensor& each : list) shared_[&each] = share_memory(library_, handle_, each, byte_size(each));
        }
      }
    } catch (const Error& error) {
      shared_.clear();
      warn(format("no memory can be shared with the NPU here, so plain buffers are used: {}", error.what()));
    }
  }

  const BinaryInfo& info() const override { return info_; }

  std::vector<Bytes> execute(const std::string& name, const std::vector<Bytes>& inputs) override {
    const size_t index = std::ranges::find(info_.graphs, name, &GraphInfo::name) - info_.graphs.begin();
    if (index == info_.graphs.size()) fail("the context binary has no graph named {}", name);
    const abi::GraphInfo& graph = graphs_of(metadata_)[index];

    std::vector<abi::Tensor> input_records;
    for (uint32_t i = 0; i < graph.input_count; ++i) {
      input_records.push_back(record_for(graph.inputs[i], inputs.at(i)));
      if (!shared_.empty()) std::memcpy(shared_.at(&graph.inputs[i]).data, inputs[i].data(), inputs[i].size());
    }
    std::vector<Bytes> outputs;
    std::vector<abi::Tensor> output_records;
    for (const abi::Tensor& output : std::span(graph.outputs, graph.output_count))
      output_records.push_back(record_for(output, outputs.emplace_back(Bytes::allocate(byte_size(output)))));
    library_.call(abi::kExecute, graph_handles_[index], input_records.data(), graph.input_count, output_records.data(),
                  graph.output_count, profile_, nullptr);
    for (uint32_t i = 0; i < graph.output_count && !shared_.empty(); ++i)
      std::memcpy(outputs[i].mutable_data(), shared_.at(&graph.outputs[i]).data, outputs[i].size());
    return outputs;
  }

  std::vector<ProfileEvent> last_profile() override {
    std::vector<ProfileEvent> events;
    const uint64_t* ids = nullptr;
    uint32_t count = 0;
    if (profile_ != nullptr) library_.call(abi::kEvents, profile_, &ids, &count);
    read_events(library_, {ids, count}, events);
    return events;
  }

 private:
  abi::Tensor record_for(const abi::Tensor& tensor, const Bytes& buffer) const {
    abi::Tensor record = with_buffer(tensor, buffer);
    if (shared_.empty()) return record;
    constexpr uint32_t kByHandle = 1;
    record.memory_type = kByHandle;
    record.data = shared_.at(&tensor).handle;
    record.data_size = 0;
    return record;
  }

  Library library_;
  abi::Handle handle_;
  abi::Handle profile_;
  const abi::BinaryInfo& metadata_;
  BinaryInfo info_;
  Bytes binary_;
  std::vector<abi::Handle> graph_handles_;
  std::map<const abi::Tensor*, SharedMemory> shared_;
};

}  // namespace

std::unique_ptr<LoadedBinary> Backend::load(const Bytes& binary, LoadOptions options) const {
  constexpr uint32_t kEachOperator = 2;
  const abi::BinaryInfo& metadata = read_metadata(folder_, binary);
  abi::Handle profile = nullptr;
  if (options.profile) library_.call(abi::kProfileCreate, backend_, kEachOperator, &profile);

  const std::string needed = to_plain(metadata).sdk_version;
  const std::string own = library_.release();
  const std::string age = is_too_old(own, needed) ? format(" with the older runtime {}", own) : "";
  abi::Handle handle = nullptr;
  with_context(format("cannot load a binary of QNN SDK {}{}", needed, age), [&] {
    library_.call(abi::kContextFromBinary, backend_, device_, nullptr, binary.data(), binary.size(), &handle, profile);
  });
  auto context = std::make_unique<Context>(library_, handle, profile, metadata, binary);
  if (options.shared_buffer) context->share_buffers();
  return context;
}

BinaryInfo describe_binary(const Path& folder, const Bytes& binary) { return to_plain(read_metadata(folder, binary)); }

}  // namespace hexcast::qnn
