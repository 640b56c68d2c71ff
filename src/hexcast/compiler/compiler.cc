#include "hexcast/compiler/compiler.h"

#include "hexcast/base/error.h"
#include "hexcast/compiler/boxes.h"
#include "hexcast/compiler/candidates.h"
#include "hexcast/compiler/delegates.h"
#include "hexcast/compiler/method_builder.h"
#include "hexcast/compiler/pictures.h"

namespace hexcast::compiler {
namespace {

Verdict judge(const Placement& placement) {
  Verdict verdict = {placement.graph.nodes.size(), {}, placement.in_fp16, {}};
  for (const auto& [index, reason] : placement.on_cpu) {
    const ir::Node& node = placement.graph.nodes[index];
    if (has_cpu_kernels(placement.graph, node)) {
      verdict.on_cpu.push_back(node.origin->note(reason));
    } else {
      verdict.refused.push_back(
          node.origin->note(reason + ", and ExecuTorch has no CPU kernel for it; write it with other operators"));
    }
  }
  return verdict;
}

pte::Facts facts_of(const aten::Model& model, const Placement& placement, const Options& options,
                    const std::string& sdk_version) {
  const ir::Graph& graph = placement.graph;
  pte::Facts facts = {.chip = options.chip.name,
                      .sdk_version = sdk_version,
                      .precision = model.graph.is_quantized() ? "quantized" : "fp16",
                      .pictures = options.pictures};
  for (size_t i = 0; i < graph.user_input_count(); ++i) facts.input_names.push_back(graph.values[graph.inputs[i]].name);
  for (const size_t position : model.signature.changed_inputs)
    facts.changed_inputs.push_back(facts.input_names[position]);
  facts.nodes = list_nodes(placement);
  return facts;
}

Compilation assemble(const aten::Model& model, const Candidate& candidate, const Options& options) {
  Compilation result = {.verdict = judge(candidate.placement), .costs = candidate.costs()};
  result.form = candidate.form.name;
  result.delegate_count = candidate.binaries.size();
  if (!candidate.binaries.empty()) result.sdk_version = candidate.binaries.back().info.sdk_version;
  MethodBuilder method = method_builder_for(candidate, options);
  pte::Method& forward =
      result.program.methods.emplace_back(method.finish(model.signature.changed_inputs.size(), options.shared_buffer));
  forward.input_nesting = model.signature.nesting.inputs;
  forward.output_nesting = model.signature.nesting.outputs;
  pte::Facts facts = facts_of(model, candidate.placement, options, result.sdk_version);
  facts.kernel_nodes = method.kernel_nodes();
  add_facts(facts, result.program);
  return result;
}

}  // namespace

Verdict check(const ir::Graph& graph, const Options& options) {
  Toolchain toolchain(options.qnn, options.chip, options.cache);
  return judge(place(graph, options.chip, toolchain));
}

void require_runnable(const Verdict& verdict, const Options& options) {
  if (!verdict.refused.empty()) {
    fail("{} cannot run {}:\n{}", options.chip.name, count_of(verdict.refused.size(), "node"),
         describe(verdict.refused));
  }
  if (!options.allow_fallback && !verdict.on_cpu.empty()) {
    fail("{} would run on the CPU, which --no_fallback forbids:\n{}", count_of(verdict.on_cpu.size(), "node"),
         describe(verdict.on_cpu));
  }
}

Compilation compile(const aten::Model& model, const std::string& title, const Options& options) {
  if (!options.chip.has_fp16 && !model.graph.is_quantized()) {
    fail("is a float model, but {} has no fp16; run `hexcast quantize -m {}` first", options.chip.name,
         options.chip.name);
  }
  Toolchain toolchain(options.qnn, options.chip, options.cache);
  const ir::Graph graph = with_picture_inputs(model.graph, options.pictures);
  std::vector<Candidate> candidates;
  const Form usual = form_for(options);
  candidates.push_back({usual, place(graph, options.chip, toolchain, usual)});
  require_runnable(judge(candidates.front().placement), options);
  if (options.tune && options.form.empty()) add_alternatives(graph, options.chip, toolchain, candidates);
  compile_candidates(toolchain, candidates);

  const Candidate& kept = cheapest(candidates);
  Compilation result = assemble(model, kept, options);
  result.svg = draw(format("{} for {}; pictures are channels-last inside", title, options.chip.describe()),
                    boxes_of(kept.placement));
  if (!options.tune || !kept.costs()) return result;
  for (const Candidate& each : candidates)
    result.trials.push_back({std::string(each.form.name), each.costs(), &each == &kept});
  return result;
}

Compilation wrap_binary(const Bytes& binary, const std::string& title, const Options& options) {
  const qnn::BinaryInfo info = qnn::describe_on_host(options.qnn, binary);
  if (info.graphs.empty()) fail("holds no graph");
  if (info.arch != 0 && info.arch != options.chip.arch) {
    fail("was compiled for HTP v{}, but {} has v{}; name its own chip with -m", info.arch, options.chip.name,
         options.chip.arch);
  }
  Compilation result = {.delegate_count = 1, .sdk_version = info.sdk_version};
  const pte::Delegate delegate = make_delegate(binary, options, true);
  for (const qnn::GraphInfo& graph : info.graphs) {
    pte::Method& method = result.program.methods.emplace_back(pte::Method{graph.name});
    pte::Indices arguments;
    const auto add = [&](const qnn::TensorSpec& tensor, pte::Indices& list) {
      arguments.push_back(static_cast<int32_t>(method.values.size()));
      list.push_back(arguments.back());
      method.values.push_back(
          {.kind = pte::Value::Kind::Tensor, .dtype = storage_of(tensor.type), .shape = tensor.shape});
    };
    for (const qnn::TensorSpec& tensor : graph.inputs) add(tensor, method.inputs);
    for (const qnn::TensorSpec& tensor : graph.outputs) {
      if (tensor.name.find("output_") != std::string::npos && !tensor.name.starts_with("output_")) {
        fail("ExecuTorch would skip the output {}, as its name has \"output_\" in the middle; rename it", tensor.name);
      }
      add(tensor, method.outputs);
    }
    method.instructions = {{pte::Instruction::Kind::Delegate, 0, arguments}};
    method.delegates = {delegate};
  }
  pte::Facts facts = {.chip = options.chip.name, .sdk_version = info.sdk_version};
  for (const qnn::TensorSpec& input : info.graphs[0].inputs) facts.input_names.push_back(input.name);
  add_facts(facts, result.program);
  result.svg = draw(format("{} for {}", title, options.chip.describe()), boxes_of(info.graphs[0]));
  return result;
}

}  // namespace hexcast::compiler
