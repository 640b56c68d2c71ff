#include "hexcast/qnn/direct/metadata.h"

#include "hexcast/base/error.h"
#include "hexcast/qnn/direct/backend.h"
#include "hexcast/qnn/direct/records.h"
#include "hexcast/qnn/status.h"

namespace hexcast::qnn {
namespace {

void copy_tensors(std::span<const abi::Tensor> tensors, std::vector<TensorSpec>& specs,
                  std::vector<abi::Tensor>& records) {
  for (const abi::Tensor& tensor : tensors) {
    specs.push_back(read_record(tensor));
    abi::Tensor& record = records.emplace_back(abi::Tensor{
        .id = tensor.id, .kind = tensor.kind, .format = tensor.format, .type = tensor.type, .rank = tensor.rank});
    if (tensor.quantization.layout == abi::Quantization::PerTensor) record.quantization = tensor.quantization;
  }
}

template <class Note>
bool is_known(const Note* note, uint32_t size) {
  return note != nullptr && size >= sizeof *note && note->version == 1;
}

}  // namespace

Metadata read_metadata(const Path& folder, const Bytes& binary) {
  const Library system = Library::open_system(folder);
  abi::Handle handle = nullptr;
  system.call(abi::kSystemCreate, &handle);
  const Owned reader = system.own(handle, abi::kSystemFree);
  const abi::BinaryInfo* source = nullptr;
  uint64_t size = 0;
  if (system.try_call(abi::kBinaryInfo, handle, binary.data(), binary.size(), &source, &size) != 0 || source == nullptr)
    fail("is not a QNN context binary, or is cut short");
  if (source->version > 3) fail("its context binary has version {}, and hexcast reads up to 3", source->version);

  Metadata metadata = {{release_of(source->build != nullptr ? source->build : "")}};
  if (source->version == 3) {
    metadata.info.soc_model = source->current.soc_model;
    if (is_known(source->current.note, source->current.note_size)) metadata.info.arch = source->current.note->arch;
  }
  const abi::BinaryInfo::Graphs& graphs = source->version == 3 ? source->current.graphs : source->older.graphs;
  for (const abi::GraphInfo& graph : std::span(graphs.items, graphs.count)) {
    GraphInfo& plain = metadata.info.graphs.emplace_back(GraphInfo{graph.name});
    Metadata::Records& records = metadata.records.emplace_back();
    copy_tensors({graph.inputs, graph.input_count}, plain.inputs, records.inputs);
    copy_tensors({graph.outputs, graph.output_count}, plain.outputs, records.outputs);
    if (graph.version != 3 || !is_known(graph.note, graph.note_size)) continue;
    plain.spill_fill_bytes = graph.note->spill_fill_bytes;
    if (graph.note->shared_weight_bytes > 0) metadata.shares_weights = true;
  }
  return metadata;
}

BinaryInfo describe_binary(const Path& folder, const Bytes& binary) { return read_metadata(folder, binary).info; }

}  // namespace hexcast::qnn
