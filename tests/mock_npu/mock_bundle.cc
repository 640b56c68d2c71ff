#include "mock_bundle.h"

#include "hexcast/base/json.h"
#include "hexcast/generate/compiled_decoder.h"

namespace hexcast::mock {
namespace {

constexpr auto kInt32 = static_cast<uint32_t>(qnn::DataType::I32);
constexpr auto kUint16 = static_cast<uint32_t>(qnn::DataType::QuantizedU16);

Graph graph_for(const ModelShape& shape, uint32_t width, uint32_t context) {
  Graph graph;
  const auto add_input = [&](uint32_t type, std::vector<uint32_t> sizes) {
    graph.inputs.push_back(
        {format("input_{}_", graph.inputs.size()), type, std::move(sizes), type == kUint16 ? 1.0F : 0});
  };
  const auto add_output = [&](std::vector<uint32_t> sizes, float scale) {
    graph.outputs.push_back({format("output_{}", graph.outputs.size()), kUint16, std::move(sizes), scale});
  };
  add_input(kInt32, {1, width});
  add_input(kUint16, {1, 1, width, context});
  add_input(kInt32, {1, width});
  add_output({1, width, shape.vocabulary}, kLogitScale);
  for (uint32_t i = 0; i < shape.layers; ++i) {
    add_input(kUint16, {1, shape.kv_heads, shape.head_size, context - width});
    add_output({1, shape.kv_heads, shape.head_size, width}, 1);
  }
  for (uint32_t i = 0; i < shape.layers; ++i) {
    add_input(kUint16, {1, shape.kv_heads, context - width, shape.head_size});
    add_output({1, shape.kv_heads, width, shape.head_size}, 1);
  }
  return graph;
}

void write_language(const Path& folder, uint32_t vocabulary_size) {
  nlohmann::json vocabulary;
  for (uint32_t token = 0; token < vocabulary_size; ++token)
    vocabulary[text_of_token(static_cast<int32_t>(token))] = token;
  const nlohmann::json model = {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", nlohmann::json::array()}};
  write_file(folder / "tokenizer.json", nlohmann::json({{"model", model}}).dump());
  write_file(folder / "tokenizer_config.json", R"({"tokenizer_class": "PreTrainedTokenizerFast"})");
  write_file(folder / "generation_config.json", "{}");
  write_file(folder / "chat_template.jinja", "{% for each in messages %}{{ each.content }};{% endfor %}");
}

}  // namespace

std::string text_of_token(int32_t token) {
  constexpr int32_t kPrintable = 95;
  // Some words are too long for a string to hold without an allocation.
  return token < kPrintable ? std::string(1, static_cast<char>(' ' + token))
                            : format(" w{}{}", token, std::string(token % 8 == 0 ? 20 : 0, '_'));
}

pte::Method method_for(const Graph& graph, const pte::QnnDelegate& delegate) {
  pte::Method method = {.name = graph.name,
                        .instructions = {{pte::Instruction::Kind::Delegate, 0, {}}},
                        .delegates = {pte::pack(delegate)}};
  const auto add = [&](const TensorSpec& spec, pte::Indices& ports) {
    ports.push_back(static_cast<int32_t>(method.values.size()));
    method.instructions[0].arguments.push_back(ports.back());
    method.values.push_back({.kind = pte::Value::Kind::Tensor,
                             .dtype = storage_of(static_cast<qnn::DataType>(spec.type)),
                             .shape = Shape(spec.shape.begin(), spec.shape.end())});
  };
  for (const TensorSpec& spec : graph.inputs) add(spec, method.inputs);
  for (const TensorSpec& spec : graph.outputs) add(spec, method.outputs);
  return method;
}

void write_bundle(const Path& folder, const ModelShape& shape, const std::function<void(const Step&)>& compute) {
  std::vector<Graph>& graphs = npu().binaries[folder.string()] = {};
  pte::Program program;
  for (const uint32_t context : shape.contexts) {
    for (const uint32_t width : {1U, shape.prefill_tokens}) {
      Graph& graph = graphs.emplace_back(graph_for(shape, width, context));
      graph.name = generate::method_name(width == 1 ? generate::kDecodeMethod : generate::kPrefillMethod, context,
                                         shape.contexts.back());
      graph.compute = [=](Graph::Buffers inputs, Graph::Buffers outputs) {
        compute({width, context, inputs, outputs});
      };
      program.methods.push_back(method_for(graph, {Bytes::copy_of(folder.string()), 69, 79, 8}));
      program.methods.back().delegates = program.methods.front().delegates;
    }
  }
  std::vector<float> frequencies;
  for (uint32_t i = 0; shape.has_rope && i < shape.head_size; i += 2)
    frequencies.push_back(std::pow(500000.0F, -static_cast<float>(i) / static_cast<float>(shape.head_size)));
  generate::add_rope_facts(generate::RopeFrequencies(shape.layers, frequencies), 2 * int64_t{shape.contexts.back()},
                           program);
  pte::write_pte(folder / "model.pte", program);
  write_language(folder, shape.vocabulary);
}

}  // namespace hexcast::mock
