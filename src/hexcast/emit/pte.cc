#include "hexcast/emit/pte.h"

#include "hexcast/base/error.h"
#include "hexcast/emit/method_builder.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/qnn/large_binaries.h"

namespace hexcast::emit {
namespace {

pte::Delegate make_delegate(const Bytes& binary, const compiler::Options& options, bool by_position,
                            uint64_t spill_fill_bytes) {
  const qnn::Chip& chip = options.chip;
  return pte::pack({binary, chip.soc_model, chip.arch, chip.vtcm_mb, chip.has_fp16, options.settings.shared_buffer,
                    by_position, options.settings.performance_mode, spill_fill_bytes});
}

/// Shards run one after the other, so they can share the largest spill-fill buffer that any of them needs. Other
/// binaries keep their own, as ExecuTorch has only one such group for a whole process.
uint64_t shared_spill_fill_bytes(const compiler::CompiledModule& module, const compiler::Options& options) {
  uint64_t largest = 0;
  for (const compiler::CompiledMethod& method : module.methods) {
    if (method.source.cuts.empty() && options.settings.shards == 1) continue;
    for (const qnn::Compiled& binary : method.kept.binaries) {
      for (const qnn::GraphInfo& graph : binary.info.graphs) largest = std::max(largest, graph.spill_fill_bytes);
    }
  }
  return largest;
}

/// The result has each method's delegates. Methods that share a binary get the same payload, which is stored once.
std::vector<std::vector<pte::Delegate>> pack_binaries(compiler::CompiledModule& module,
                                                      const compiler::Options& options) {
  std::vector<std::vector<pte::Delegate>> delegates(module.methods.size());
  const uint64_t spill_fill_bytes = shared_spill_fill_bytes(module, options);
  size_t most_binaries = 0;
  for (const compiler::CompiledMethod& method : module.methods)
    most_binaries = std::max(most_binaries, method.kept.binaries.size());
  for (size_t position = 0; position < most_binaries; ++position) {
    std::map<const std::byte*, pte::Delegate> packed;
    for (size_t method = 0; method < delegates.size(); ++method) {
      std::vector<qnn::Compiled>& binaries = module.methods[method].kept.binaries;
      if (position >= binaries.size()) continue;
      const Bytes binary = std::exchange(binaries[position].binary, {});
      if (!packed.contains(binary.data()))
        packed.emplace(binary.data(),
                       make_delegate(binary, options, options.runtime.get().keeps_names(), spill_fill_bytes));
      delegates[method].push_back(packed.at(binary.data()));
    }
  }
  return delegates;
}

void move_payloads_off_the_heap(pte::Program& program) {
  // All old payloads existed at once, so no two have the same address.
  std::map<const std::byte*, Bytes> moved;
  for (pte::Method& method : program.methods) {
    for (pte::Delegate& delegate : method.delegates) {
      const auto [known, is_new] = moved.try_emplace(delegate.payload.data());
      if (is_new) known->second = qnn::off_the_heap(delegate.payload);
      delegate.payload = known->second;
    }
  }
}

std::vector<pte::PortEncoding> port_encodings(const ir::Graph& graph, std::span<const ir::ValueId> ports) {
  std::vector<pte::PortEncoding> encodings;
  for (const ir::ValueId id : ports) {
    const std::optional<ir::Encoding>& encoding = graph.type(id).encoding;
    encodings.push_back(encoding ? pte::PortEncoding{encoding->scale(), encoding->zero_point()} : pte::PortEncoding());
  }
  const bool has_any = std::ranges::any_of(encodings, [](const pte::PortEncoding& each) { return each.scale > 0; });
  return has_any ? encodings : std::vector<pte::PortEncoding>();
}

}  // namespace

pte::Facts facts_of(const compiler::CompiledMethod& method) {
  const compiler::Placement& placement = *method.kept.placement;
  const ir::Graph& graph = placement.graph;
  const std::span inputs = std::span(graph.inputs).first(graph.user_input_count());
  std::vector<ir::ValueId> outputs = graph.outputs;
  outputs.resize(graph.user_output_count());
  std::ranges::rotate(outputs, outputs.end() - std::ssize(method.source.changed_inputs));
  pte::Facts facts = {.method = method.source.name,
                      .precision = method.is_quantized ? "quantized" : "fp16",
                      .images = method.images,
                      .input_encodings = port_encodings(graph, inputs),
                      .output_encodings = port_encodings(graph, outputs),
                      .form = std::string(method.kept.form.name),
                      .latency = method.prediction.latency};
  for (const ir::ValueId id : inputs) facts.input_names.push_back(graph.values[id].name);
  for (const size_t position : method.source.changed_inputs)
    facts.changed_inputs.push_back(facts.input_names[position]);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const ir::Node& node = graph.nodes[i];
    facts.nodes.push_back(
        {graph.values[node.outputs[0]].name, node.origin->op, node.origin->module, placement.on_cpu.contains(i)});
  }
  return facts;
}

pte::Program to_pte(compiler::CompiledModule module, const compiler::Options& options, PortMemory memory) {
  std::vector<std::vector<pte::Delegate>> delegates = pack_binaries(module, options);
  const bool uses_callers_memory = memory == PortMemory::Callers || options.settings.shared_buffer;
  pte::Program program;
  std::vector<pte::Facts> facts;
  for (const compiler::CompiledMethod& method : module.methods) {
    MethodBuilder builder(method.kept.placement->graph);
    auto delegate = delegates[program.methods.size()].begin();
    for (const compiler::Segment& segment : method.kept.segments) {
      if (segment.on_cpu) {
        builder.add_kernels(segment);
      } else {
        builder.add_delegate(segment, std::exchange(*delegate++, {}));
      }
    }
    const ir::Method& source = method.source;
    pte::Method& added =
        program.methods.emplace_back(builder.finish(source.changed_inputs.size(), uses_callers_memory));
    added.name = source.name;
    added.input_nesting = source.input_nesting;
    added.output_nesting = source.output_nesting;
    facts.emplace_back(facts_of(method)).kernel_nodes = builder.kernel_nodes();
  }
  facts.front().chip = options.chip.name;
  facts.front().sdk_version = module.sdk_version();
  facts.front().shares_weights = module.shares_weights;
  add_facts(facts, program);
  sign_delegates(program);
  move_payloads_off_the_heap(program);
  return program;
}

void require_for_chip(const qnn::BinaryInfo& info, const qnn::Chip& chip) {
  if (info.graphs.empty()) fail("holds no graph");
  if (info.arch != 0 && info.arch != chip.arch) {
    fail("was compiled for HTP v{}, but {} has v{}; name its own chip with {}", info.arch, chip.name, chip.arch,
         spelled("soc"));
  }
}

pte::Program wrap_binary(const Bytes& binary, const qnn::BinaryInfo& info, const compiler::Options& options) {
  require_for_chip(info, options.chip);
  pte::Program program;
  const pte::Delegate delegate = make_delegate(binary, options, true, 0);
  for (const qnn::GraphInfo& graph : info.graphs) {
    pte::Method& method = program.methods.emplace_back(pte::Method{graph.name});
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
  pte::Facts facts = {.method = ir::kForward, .chip = options.chip.name, .sdk_version = info.sdk_version};
  for (const qnn::TensorSpec& input : info.graphs[0].inputs) facts.input_names.push_back(input.name);
  add_facts({facts}, program);
  sign_delegates(program);
  return program;
}

}  // namespace hexcast::emit
