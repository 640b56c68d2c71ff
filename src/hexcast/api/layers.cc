#include "hexcast/api/layers.h"

#include "hexcast/analysis/probe.h"
#include "hexcast/api/checks.h"
#include "hexcast/emit/pte.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"
#include "hexcast/pipeline/source_lines.h"
#include "hexcast/platforms/emulator.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::api {
namespace {

using Layers = std::vector<analysis::Layer>;

ir::Graph load_at_shapes_of(const InputFile& file, const Tensors& sample) {
  const sessions::ModelFile model(file);
  return with_context(file.string(), [&] {
    aten::Shapes shapes;
    for (const formats::InputSpec& input : model.inputs()) shapes.emplace(input.name, sample.at(shapes.size()).shape());
    return passes::legalize(passes::simplify(model.import(shapes).graph));
  });
}

/// A .pte shows only its outputs. So the graph is compiled once more, with every layer as an output.
Layers probe_on_emulator(const ir::Graph& model, const Tensors& sample, const compiler::Options& target) {
  const ir::Graph graph = passes::lay_out(model);
  const ir::Uses uses(graph);
  Layers layers;
  std::vector<ir::ValueId> ids;
  for (const ir::Node* node : analysis::find_layers(graph)) {
    layers.push_back(analysis::describe_layer(graph, uses, *node));
    ids.push_back(node->outputs[0]);
  }
  if (ids.empty()) return {};
  const pte::Program program = emit::to_pte(compiler::compile({{{ir::with_outputs(graph, ids)}}}, target), target);
  runtime::Runner runner(find_method(program), platforms::emulator(target.qnn));
  const std::vector<double> figures = analysis::probe_back_end(graph, sample, runner.run(sample));
  for (size_t i = 0; i < layers.size(); ++i) layers[i].back_end = figures[i];
  return layers;
}

/// With every layer as an output, Qualcomm's compiler fuses less and may hide a fault. So only the search on the file's
/// own graph decides which node is guilty.
const ir::Node* find_guilty_node(const ir::Graph& graph, const pte::Program& program, const quant::Samples& samples,
                                 const compiler::Options& target, const QnnOptions& qnn) {
  const pipeline::RunProgram run = runner_on(qnn, nullptr);
  const pipeline::NpuTest test = pipeline::NpuTest::of_graph(graph, samples);
  const std::vector<double> excesses = test.excesses(run(program, samples));
  const size_t worst = std::ranges::max_element(excesses) - excesses.begin();
  if (excesses[worst] <= 1) return nullptr;
  const std::optional<pipeline::Blame> blame = blame_wrong_result(graph, target, test, worst, run);
  return blame ? blamed_node(graph, *blame) : nullptr;
}

void add_compiled_layers(const LayerSources& sources, const ir::Graph& graph, const quant::Samples& samples,
                         analysis::Report& report) {
  const pte::Program& program = *sources.program;
  if (sources.quantized.empty() && pte::read_facts(program).precision != "fp16") {
    fail("{} needs the .pt2 that the .pte was compiled from; add {}", spelled("per_layer"), spelled("quantized"));
  }
  const pte::Method& method = find_method(program);
  if (method.delegates.empty()) return;
  const compiler::Options target = {runtime::chip_of(pte::unpack(method.delegates[0])), resolve(sources.qnn),
                                    emit::kExecuTorch};
  report.has_16x16 = target.chip.has_16x16();
  report.has_fp16 = target.chip.has_fp16;
  Layers& layers = report.layers;
  const Layers on_emulator = probe_on_emulator(graph, samples.read(0), target);
  if (layers.empty()) layers = on_emulator;
  for (analysis::Layer& layer : layers) {
    const auto found = std::ranges::find(on_emulator, layer.tensor, &analysis::Layer::tensor);
    if (found != on_emulator.end()) layer.back_end = found->back_end;
  }
  const size_t emulated = std::min(pipeline::emulated_sample_count(graph), sources.most_emulated);
  const ir::Node* guilty = find_guilty_node(graph, program, samples.spread(emulated), target, sources.qnn);
  if (guilty == nullptr) return;
  // A node that only moves or joins values is no layer, unless it is to blame.
  const auto found = std::ranges::find(layers, graph.values[guilty->outputs[0]].name, &analysis::Layer::tensor);
  analysis::Layer& layer =
      found != layers.end() ? *found : layers.emplace_back(analysis::describe_layer(graph, ir::Uses(graph), *guilty));
  layer.is_npu_fault = true;
}

}  // namespace

void add_layers(const LayerSources& sources, const quant::Samples& samples, const std::vector<size_t>& measured,
                analysis::Report& report) {
  constexpr size_t kMostProbed = 8;
  std::vector<size_t> numbers = quant::spread(measured, kMostProbed);
  if (numbers.size() < measured.size() && report.verdict && !report.verdict->worst_samples.empty()) {
    const size_t worst = report.verdict->worst_samples.front().number;
    if (std::ranges::count(numbers, worst) == 0) numbers.front() = worst;
  }
  const std::vector<Tensors> probed = samples.picked(numbers).all();
  report.layer_sample_count = probed.size();
  ir::Graph graph =
      load_at_shapes_of(sources.quantized.empty() ? sources.float_model : sources.quantized, probed.at(0));
  if (!sources.float_model.empty() && !sources.quantized.empty()) {
    const ir::Graph float_model = load_at_shapes_of(sources.float_model, probed[0]);
    pipeline::SourceLines(float_model).add_to(graph);
    report.layers = analysis::probe_layers(float_model, graph, probed, analysis::Depth::Everything);
  }
  if (sources.program) add_compiled_layers(sources, graph, samples.picked(measured), report);
}

}  // namespace hexcast::api
