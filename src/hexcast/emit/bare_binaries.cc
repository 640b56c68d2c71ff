#include "hexcast/emit/bare_binaries.h"

#include "hexcast/base/json.h"

namespace hexcast::emit {
namespace {

constexpr int kDescriptionVersion = 1;

Json json_of(const std::vector<qnn::TensorSpec>& ports) {
  Json list = Json::array();
  for (const qnn::TensorSpec& port : ports) {
    const qnn::Quantization& encoding = port.quantization;
    list.push_back({{"name", port.name},
                    {"dtype", name_of(storage_of(port.type))},
                    {"shape", port.shape},
                    {"bytes", port.byte_size()},
                    {"encoding", encoding.scales.empty()
                                     ? Json()
                                     : Json{{"scale", encoding.scales[0]}, {"zero_point", encoding.zero_points[0]}}}});
  }
  return list;
}

/// The method's own inputs or outputs, in the user's order and shapes, by the names of the tensors that hold them.
Json json_of(const compiler::Placement& placement, std::span<const ir::ValueId> ids) {
  Json list = Json::array();
  for (const ir::ValueId id : ids)
    list.push_back({{"name", placement.names.of_values[id]}, {"shape", placement.graph.type(id).shape}});
  return list;
}

Json buffers_of(const compiler::Placement& placement) {
  const ir::Graph& graph = placement.graph;
  Json list = Json::array();
  for (size_t i = 0; i < graph.initial_state.size(); ++i) {
    const std::vector<double> values = graph.initial_state[i].to_vector<double>();
    const bool is_zero = std::ranges::count(values, 0) == std::ssize(values);
    list.push_back({{"input", placement.names.of_values[graph.inputs[graph.user_input_count() + i]]},
                    {"output", placement.names.of_values[graph.outputs[graph.user_output_count() + i]]},
                    {"first_value", is_zero ? Json(0) : Json(values)}});
  }
  return list;
}

}  // namespace

std::string describe_binaries(const compiler::CompiledModule& module, const compiler::Options& options,
                              const std::function<std::string(const Bytes& binary)>& file_of) {
  Json methods = Json::object();
  for (const compiler::CompiledMethod& method : module.methods) {
    const compiler::Placement& placement = *method.kept.placement;
    const ir::Graph& graph = placement.graph;
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      if (!graph.is_constant(graph.outputs[i])) continue;
      fail("the output {} is a constant, which a bare context binary cannot return; leave it out of the model",
           placement.names.of_outputs[i]);
    }
    Json graphs = Json::array();
    for (const qnn::Compiled& compiled : method.kept.binaries) {
      const qnn::GraphInfo& info = qnn::graph_of_method(compiled.info, method.source.name);
      graphs.push_back({{"file", file_of(compiled.binary)},
                        {"graph", info.name},
                        {"spill_fill_bytes", info.spill_fill_bytes},
                        {"inputs", json_of(info.inputs)},
                        {"outputs", json_of(info.outputs)}});
    }
    if (graphs.empty()) fail("the model computes nothing, so it has no context binary");
    methods[method.source.name] = {
        {"inputs", json_of(placement, std::span(graph.inputs).first(graph.user_input_count()))},
        {"outputs", json_of(placement, std::span(graph.outputs).first(graph.user_output_count()))},
        {"buffers", buffers_of(placement)},
        {"graphs", graphs}};
  }
  const qnn::Chip& chip = options.chip;
  return json_text(
      {{"version", kDescriptionVersion},
       {"chip", {{"name", chip.name}, {"soc_id", chip.soc_model}, {"htp_arch", chip.arch}, {"vtcm_mb", chip.vtcm_mb}}},
       {"oldest_runtime", module.sdk_version()},
       {"shares_weights", module.shares_weights},
       {"methods", methods}});
}

}  // namespace hexcast::emit
