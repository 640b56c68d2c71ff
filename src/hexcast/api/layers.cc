#include "hexcast/analysis/probe.h"
#include "hexcast/api/session.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::api {
namespace {

using Layers = std::vector<analysis::Layer>;

ir::Graph load_at_shapes_of(const Path& path, const Tensors& sample) {
  const torch::Program program = formats::read_pt2(path);
  return with_context(path.string(), [&] {
    aten::Shapes shapes;
    for (const aten::Input& input : aten::inputs_of(program))
      shapes.emplace(input.name, sample.at(shapes.size()).shape());
    return passes::legalize(passes::simplify(aten::import_program(program, shapes).graph));
  });
}

/// A .pte shows only its outputs. So the graph is compiled once more, with every layer as an output.
Layers probe_on_emulator(const ir::Graph& model, const Tensors& sample, const compiler::Options& target) {
  const ir::Graph graph = passes::lay_out(model);
  Layers layers;
  std::vector<ir::ValueId> ids;
  for (const ir::Node* node : analysis::find_layers(graph)) {
    layers.push_back(analysis::describe_layer(graph, *node));
    ids.push_back(node->outputs[0]);
  }
  if (ids.empty()) return {};
  const compiler::Compilation compiled = compiler::compile({ir::with_outputs(graph, ids), {}}, "", target);
  runtime::Runner runner(main_method(compiled.program), [&](const pte::QnnDelegate& delegate) {
    return qnn::load_on_emulator(target.qnn, target.chip, delegate.context_binary);
  });
  const std::vector<double> figures = analysis::probe_back_end(graph, sample, runner.run(sample));
  for (size_t i = 0; i < layers.size(); ++i) layers[i].back_end = figures[i];
  return layers;
}

Layers probe_compiled(const CompareOptions& options, const ir::Graph& graph, const Tensors& sample) {
  const pte::Program program = pte::read_pte(options.compiled);
  if (options.quantized.empty() && pte::read_facts(program).precision != "fp16") {
    fail("{}: --per_layer needs the .pt2 that this was compiled from; add --quantized", options.compiled.string());
  }
  const pte::Method& method = main_method(program);
  if (method.delegates.empty()) return {};
  const pte::QnnDelegate delegate = pte::unpack(method.delegates[0]);
  return probe_on_emulator(graph, sample, {runtime::chip_of(delegate), resolve(options.qnn)});
}

}  // namespace

Layers compare_layers(const CompareOptions& options, const std::vector<Tensors>& samples) {
  const Tensors& first = samples.at(0);
  const ir::Graph graph = load_at_shapes_of(options.quantized.empty() ? options.float_model : options.quantized, first);
  Layers compiled = options.compiled.empty() ? Layers() : probe_compiled(options, graph, first);
  if (options.float_model.empty() || options.quantized.empty()) return compiled;

  Layers layers = analysis::probe_layers(load_at_shapes_of(options.float_model, first), graph, samples,
                                         analysis::Depth::Everything);
  for (analysis::Layer& layer : layers) {
    const auto found = std::ranges::find(compiled, layer.tensor, &analysis::Layer::tensor);
    if (found != compiled.end()) layer.back_end = found->back_end;
  }
  return layers;
}

}  // namespace hexcast::api
