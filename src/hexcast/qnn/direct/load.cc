#include "hexcast/base/error.h"
#include "hexcast/qnn/direct/backend.h"
#include "hexcast/qnn/direct/records.h"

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

/// "v2.51.0.260929181845" is release 2.51.0.
std::string release_of(const char* build) {
  std::vector<std::string> parts = split(build == nullptr ? "" : build + (*build == 'v' ? 1 : 0), '.');
  parts.resize(std::min<size_t>(parts.size(), 3));
  return join(parts, ".");
}

BinaryInfo to_plain(const abi::BinaryInfo& source) {
  BinaryInfo info = {release_of(source.build)};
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
  return element_count(spec.shape) * size_of(storage_of(spec.type));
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

class Context : public LoadedBinary {
 public:
  Context(Library library, abi::Handle handle, const abi::BinaryInfo& metadata, Bytes binary)
      : library_(library),
        handle_(handle),
        metadata_(metadata),
        info_(to_plain(metadata)),
        binary_(std::move(binary)) {}

  const BinaryInfo& info() const override { return info_; }

  std::vector<Bytes> execute(const std::string& name, const std::vector<Bytes>& inputs) override {
    const auto found = std::ranges::find(info_.graphs, name, &GraphInfo::name);
    if (found == info_.graphs.end()) fail("the context binary has no graph named {}", name);
    const abi::GraphInfo& graph = graphs_of(metadata_)[found - info_.graphs.begin()];

    std::vector<abi::Tensor> input_records;
    for (uint32_t i = 0; i < graph.input_count; ++i)
      input_records.push_back(with_buffer(graph.inputs[i], inputs.at(i)));
    std::vector<Bytes> outputs;
    std::vector<abi::Tensor> output_records;
    for (const abi::Tensor& output : std::span(graph.outputs, graph.output_count)) {
      output_records.push_back(with_buffer(output, outputs.emplace_back(Bytes::allocate(byte_size(output)))));
    }
    abi::Handle handle = nullptr;
    library_.call(abi::kGraphRetrieve, handle_, name.c_str(), &handle);
    library_.call(abi::kExecute, handle, input_records.data(), graph.input_count, output_records.data(),
                  graph.output_count, nullptr, nullptr);
    return outputs;
  }

 private:
  Library library_;
  abi::Handle handle_;
  const abi::BinaryInfo& metadata_;
  BinaryInfo info_;
  Bytes binary_;
};

}  // namespace

std::unique_ptr<LoadedBinary> Backend::load(const Bytes& binary) const {
  const abi::BinaryInfo& metadata = read_metadata(folder_, binary);
  abi::Handle context = nullptr;
  with_context(format("cannot load a binary of QNN SDK {}", release_of(metadata.build)), [&] {
    library_.call(abi::kContextFromBinary, backend_, device_, nullptr, binary.data(), binary.size(), &context, nullptr);
  });
  return std::make_unique<Context>(library_, context, metadata, binary);
}

BinaryInfo describe_binary(const Path& folder, const Bytes& binary) { return to_plain(read_metadata(folder, binary)); }

}  // namespace hexcast::qnn
