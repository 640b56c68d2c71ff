#include "hexcast/emit/onnx.h"

#include "hexcast/base/error.h"
#include "hexcast/emit/onnx_facts.h"
#include "hexcast/emit/onnx_ops.h"
#include "hexcast/emit/pte.h"
#include "hexcast/formats/onnx/file.h"

namespace hexcast::emit {
namespace {

constexpr int64_t kIrVersion = 10;

onnx::Model empty_model(const std::string& name) {
  return {kIrVersion, "hexcast", {{"", kOnnxOpset}, {onnx::kMicrosoftDomain, 1}}, {name}};
}

/// With several graphs in a binary, ONNX Runtime finds a node's graph by the node's name. It binds tensors by name too.
onnx::Node context_node(const Bytes& binary, const qnn::BinaryInfo& info, const qnn::GraphInfo& graph,
                        const PlaceBinary& place) {
  using onnx::Attribute;
  const std::optional<std::string> file = place(binary);
  onnx::Node node = {.op_type = onnx::kContextOp, .name = graph.name, .domain = onnx::kMicrosoftDomain};
  for (const qnn::TensorSpec& input : graph.inputs) node.inputs.push_back(input.name);
  for (const qnn::TensorSpec& output : graph.outputs) node.outputs.push_back(output.name);
  node.attributes = {Attribute::of("source", "QNNExecutionProvider"),
                     Attribute::of("main_context", int64_t{1}),
                     Attribute::of("embed_mode", int64_t{file ? 0 : 1}),
                     Attribute::of("ep_sdk_version", info.sdk_version),
                     Attribute::of("partition_name", graph.name),
                     Attribute::of("max_size", static_cast<int64_t>(graph.spill_fill_bytes))};
  node.attributes.push_back(Attribute::of("ep_cache_context", file ? *file : std::string(binary.text())));
  return node;
}

DType storage_dtype(const ir::Type& type) { return type.encoding ? type.encoding->grid.storage : type.dtype; }

class ModelWriter {
 public:
  ModelWriter(const compiler::CompiledMethod& method, const PlaceBinary& place)
      : method_(method),
        graph_(method.kept.placement->graph),
        names_(method.kept.placement->names),
        place_(place),
        model_(empty_model(method.source.name)),
        speller_(graph_, names_.of_values, names_.of_outputs, model_.graph) {}

  onnx::Model write() && {
    for (const ir::ValueId id : graph_.inputs) model_.graph.inputs.push_back(info_of(names_.of_values[id], id));
    // A buffer's input has its first value as a default.
    for (size_t i = 0; i < graph_.initial_state.size(); ++i) {
      const std::string& name = model_.graph.inputs[graph_.user_input_count() + i].name;
      model_.graph.initializers.push_back(onnx::to_constant(name, graph_.initial_state[i]));
    }
    size_t position = 0;
    for (const compiler::Segment& segment : method_.kept.segments) {
      if (!segment.on_cpu) add_context(segment, position++);
      for (const ir::Node* node : segment.on_cpu ? segment.nodes : std::vector<const ir::Node*>())
        speller_.spell(*node);
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const std::string& source = speller_.tensor(graph_.outputs[i]);
      const std::string& name = names_.of_outputs[i];
      if (source != name) model_.graph.nodes.push_back({"Identity", {source}, {name}});
      model_.graph.outputs.push_back(info_of(name, graph_.outputs[i]));
    }
    return std::move(model_);
  }

 private:
  onnx::ValueInfo info_of(const std::string& name, ir::ValueId id) const {
    return {name, onnx::element_type_of(storage_dtype(graph_.type(id))), graph_.type(id).shape};
  }

  void check_ports(const std::vector<qnn::TensorSpec>& ports, const std::vector<ir::ValueId>& ids) const {
    const auto name_of_value = [&](ir::ValueId id) { return names_.of_values[id]; };
    if (!std::ranges::equal(ports, ids, {}, &qnn::TensorSpec::name, name_of_value))
      fail("Qualcomm's compiler has changed the names of the inputs or outputs; give them plainer names");
    for (size_t i = 0; i < ids.size(); ++i)
      require_fit(ports[i], storage_dtype(graph_.type(ids[i])), graph_.type(ids[i]).shape);
  }

  void add_context(const compiler::Segment& segment, size_t position) {
    const qnn::Compiled& compiled = method_.kept.binaries.at(position);
    const qnn::GraphInfo& graph = qnn::graph_of_method(compiled.info, method_.source.name);
    check_ports(graph.inputs, segment.inputs);
    check_ports(graph.outputs, segment.outputs);
    model_.graph.nodes.push_back(context_node(compiled.binary, compiled.info, graph, place_));
    // The op has no shape inference.
    for (const ir::ValueId id : segment.outputs) {
      if (std::ranges::count(graph_.outputs, id) == 0)
        model_.graph.value_info.push_back(info_of(names_.of_values[id], id));
    }
  }

  const compiler::CompiledMethod& method_;
  const ir::Graph& graph_;
  const compiler::PortNames& names_;
  const PlaceBinary& place_;
  onnx::Model model_;
  OnnxSpeller speller_;
};

}  // namespace

void require_fit(const qnn::TensorSpec& port, DType dtype, const Shape& shape) {
  // The compiler gives a port another rank where the NPU lacks its own, or is wrong or slow with it.
  const bool is_view = port.shape.size() != shape.size() && element_count(port.shape) == element_count(shape);
  if (storage_of(port.type) != dtype || (port.shape != shape && !is_view)) {
    fail("its context binary has {} as {}, but the model has it as {}", port.name,
         describe(storage_of(port.type), port.shape), describe(dtype, shape));
  }
}

onnx::Model to_onnx(const compiler::CompiledModule& module, size_t method, const compiler::Options& options,
                    const PlaceBinary& place) {
  const compiler::CompiledMethod& own = module.methods.at(method);
  onnx::Model model = ModelWriter(own, place).write();
  OnnxFacts all = {facts_of(own), own.kept.placement->graph.initial_state.size(), options.chip.vtcm_mb};
  all.facts.chip = options.chip.name;
  all.facts.sdk_version = module.sdk_version();
  all.facts.shares_weights = module.shares_weights;
  add_facts(all, model);
  return model;
}

onnx::Model wrap_in_onnx(const Bytes& binary, const qnn::BinaryInfo& info, const compiler::Options& options,
                         const PlaceBinary& place) {
  require_for_chip(info, options.chip);
  if (info.graphs.size() > 1) fail("holds {} graphs, but an ONNX model can run only one", info.graphs.size());
  const qnn::GraphInfo& graph = info.graphs[0];
  onnx::Model model = empty_model(graph.name);
  const auto info_of = [](const qnn::TensorSpec& port) {
    return onnx::ValueInfo{port.name, onnx::element_type_of(storage_of(port.type)), port.shape};
  };
  std::ranges::transform(graph.inputs, std::back_inserter(model.graph.inputs), info_of);
  std::ranges::transform(graph.outputs, std::back_inserter(model.graph.outputs), info_of);
  model.graph.nodes.push_back(context_node(binary, info, graph, place));
  add_facts(
      {{.method = ir::kForward, .chip = options.chip.name, .sdk_version = info.sdk_version}, 0, options.chip.vtcm_mb},
      model);
  return model;
}

pte::Program program_to_check(const compiler::CompiledModule& module, const compiler::Options& options) {
  const std::vector<qnn::Compiled>& binaries = module.methods.at(0).kept.binaries;
  if (options.settings.format != "onnx") return to_pte(module, options);
  const auto position_of = [&](const Bytes& binary) {
    const auto is_same = [&](const qnn::Compiled& each) { return each.binary.data() == binary.data(); };
    return std::ranges::find_if(binaries, is_same) - binaries.begin();
  };
  const onnx::Model model =
      to_onnx(module, 0, options, [&](const Bytes& binary) { return std::to_string(position_of(binary)); });
  return to_program(model, {[&](const std::string& name) { return binaries.at(std::stoul(name)).binary; },
                            [&](const Bytes& binary) { return binaries.at(position_of(binary)).info; }});
}

}  // namespace hexcast::emit
