#include "hexcast/llm/repair.h"

#include "hexcast/llm/host.h"

namespace hexcast::llm {
namespace {

/// Returns the inputs of a step whose KV cache holds earlier tokens, if there are enough tokens for that.
Tensors inputs_of_last_step(const Config& config, const ir::Graph& graph, generate::Tokens tokens) {
  const generate::Method on_host = host_method(graph);
  Tensors last;
  const auto record = [&](const Tensors& inputs) {
    last.clear();
    for (const Tensor& input : inputs) last.push_back(input.clone());
    return on_host.run(inputs);
  };
  constexpr int64_t kFewestTokens = 8;
  tokens.resize(std::min({std::ssize(tokens), std::max(2 * on_host.token_count(), kFewestTokens), config.context}));
  generate::Decoder({{on_host.inputs, record}}, {.window = config.window}).feed(tokens);
  return last;
}

}  // namespace

void find_npu_faults(const Config& config, const ir::Module& module, const generate::Tokens& tokens,
                     const compiler::Options& options, const pipeline::RunProgram& run, FoundFaults& found) {
  for (const ir::Method& method : module.methods) {
    const Tensors inputs = inputs_of_last_step(config, method.graph, tokens);
    const pipeline::NpuTest test =
        pipeline::NpuTest::of_graph(method.graph, {1, [&](size_t) -> const Tensors& { return inputs; }});
    const pipeline::Compiled compiled =
        compile_and_repair(method, with_quantized_ports(options), found.repairs, &test, run);
    found.repairs = compiled.repairs;
    std::ranges::copy(compiled.faults, std::back_inserter(found.faults));
    std::ranges::copy(compiled.cases, std::back_inserter(found.cases));
  }
}

}  // namespace hexcast::llm
