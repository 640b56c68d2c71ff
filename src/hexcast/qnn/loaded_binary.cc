#include "hexcast/qnn/loaded_binary.h"

#include "hexcast/base/error.h"

namespace hexcast::qnn {
namespace {

/// Qualcomm's libraries read and write past the end of a buffer that is too short.
void check_sizes(const std::vector<TensorSpec>& tensors, const std::vector<Bytes>& buffers) {
  if (tensors.size() != buffers.size())
    fail("a graph has {}, but got {}", count_of(tensors.size(), "tensor"), count_of(buffers.size(), "buffer"));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (buffers[i].size() != tensors[i].byte_size())
      fail("the tensor {} needs {} bytes, but got {}", tensors[i].name, tensors[i].byte_size(), buffers[i].size());
  }
}

}  // namespace

const GraphInfo& LoadedBinary::graph(const std::string& name) const {
  const auto found = std::ranges::find(info().graphs, name, &GraphInfo::name);
  if (found == info().graphs.end()) fail("its context binary has no graph named {}", name);
  return *found;
}

LoadedBinary::Call LoadedBinary::bind(const std::string& name, const std::vector<Bytes>& inputs,
                                      const std::vector<Bytes>& outputs) {
  const GraphInfo& found = graph(name);
  check_sizes(found.inputs, inputs);
  check_sizes(found.outputs, outputs);
  return bind_graph(&found - info().graphs.data(), inputs, outputs);
}

std::vector<Bytes> LoadedBinary::execute(const std::string& name, const std::vector<Bytes>& inputs) {
  std::vector<Bytes> outputs;
  for (const TensorSpec& output : graph(name).outputs) outputs.push_back(Bytes::allocate(output.byte_size()));
  bind(name, inputs, outputs)();
  return outputs;
}

}  // namespace hexcast::qnn
