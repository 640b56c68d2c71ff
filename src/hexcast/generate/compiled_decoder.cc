#include "hexcast/generate/compiled_decoder.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::generate {
namespace {

/// The first has the index of each block's RoPE. The frequencies are in methods of the second name and that index.
constexpr const char* kBlockRopes = "hexcast_block_ropes";
constexpr const char* kRopeFrequencies = "hexcast_rope_frequencies_";
/// The number of rows of the RoPE tables. A .pte without it has one for each token of its context.
constexpr const char* kRopePositions = "hexcast_rope_positions";

RopeFrequencies read_rope_frequencies(const pte::Program& program) {
  RopeFrequencies ropes;
  for (const pte::Value& index : pte::constants_of(program, kBlockRopes)) {
    std::vector<float>& frequencies = ropes.emplace_back();
    for (const pte::Value& each : pte::constants_of(program, kRopeFrequencies + std::to_string(index.integer))) {
      if (!(std::abs(each.real) <= 1e6)) fail("its RoPE frequencies are damaged");
      frequencies.push_back(static_cast<float>(each.real));
    }
  }
  return ropes;
}

/// Returns 0 if the .pte has no such constant.
int64_t read_count(const pte::Program& program, const char* name) {
  const std::vector<pte::Value> values = pte::constants_of(program, name);
  return values.empty() ? 0 : std::clamp<int64_t>(values[0].integer, 0, INT32_MAX);
}

bool takes_embeddings(const pte::Program& program) {
  const auto method = std::ranges::find(program.methods, kDecodeMethod, &pte::Method::name);
  return method != program.methods.end() && !method->inputs.empty() &&
         is_float(method->values[method->inputs[0]].dtype);
}

/// Makes the decoder's methods take tokens, and returns where they find the embeddings of images.
std::shared_ptr<ImageEmbeddings> add_embeddings(const Programs& programs, const runtime::Platform& platform,
                                                std::vector<Method>& methods) {
  std::optional<Method> encoder;
  if (programs.vision_encoder) encoder = open_method(find_method(*programs.vision_encoder), platform);
  auto images = std::make_shared<ImageEmbeddings>(encoder, platform.allocate);
  for (Method& method : methods) {
    if (method.inputs.empty() || method.inputs[0].shape.size() != 3) fail("a method takes no embeddings");
    const std::string name = token_embedding_method(method.inputs[0].shape[1] == 1 ? kDecodeMethod : kPrefillMethod);
    const Method embedding = open_method(find_method(*programs.token_embedding, name), platform);
    method = taking_tokens(method, embedding, images, platform.allocate);
  }
  return images;
}

}  // namespace

Programs read_programs(const Path& file) {
  Programs programs = {pte::read_pte(file)};
  if (!takes_embeddings(programs.decoder)) return programs;
  // Without this file, the model would silently get another prompt.
  map_file(file.parent_path() / kImageSettingsFile);
  programs.token_embedding = pte::read_pte(file.parent_path() / kTokenEmbeddingFile);
  programs.vision_encoder = pte::read_pte(file.parent_path() / kVisionEncoderFile);
  return programs;
}

Method open_method(const pte::Method& source, const runtime::Platform& platform) {
  const auto runner = std::make_shared<runtime::Runner>(source, platform);
  const auto bind = [runner](const Tensors& inputs) -> Method::Step {
    for (size_t i = 0; i < inputs.size(); ++i) runner->bind(i, inputs[i].bytes());
    Tensors outputs;
    for (const runtime::Port& port : runner->outputs())
      outputs.emplace_back(port.dtype, port.shape, runner->memory_of(inputs.size() + outputs.size()));
    return [runner, outputs](bool) -> const Tensors& {
      runner->run_in_place();
      return outputs;
    };
  };
  return {runner->inputs(), runner->outputs(), bind};
}

std::string method_name(const char* stem, int64_t context, int64_t longest) {
  return context == longest ? stem : format("{}_{}", stem, context);
}

DecoderFacts describe_decoder(const pte::Program& program) {
  const auto method = std::ranges::find(program.methods, kDecodeMethod, &pte::Method::name);
  if (method == program.methods.end() || method->inputs.size() < 2 || method->outputs.empty())
    fail("has no method {}, so it is not a language model", kDecodeMethod);
  const pte::Value& mask = method->values[method->inputs[1]];
  const pte::Value& logits = method->values[method->outputs[0]];
  if (mask.shape.empty() || logits.shape.empty()) fail("{} has no mask or no logits", kDecodeMethod);
  const int64_t state_format = read_count(program, kStateFormat);
  if (state_format > kStateFormatVersion)
    fail("its recurrent state has version {}, and this release reads up to {}; upgrade hexcast", state_format,
         kStateFormatVersion);
  const auto prefill = std::ranges::find(program.methods, kPrefillMethod, &pte::Method::name);
  const bool has_prefill = prefill != program.methods.end() && prefill->inputs.size() >= 2;
  // A mask has a row for each token of a step.
  const int64_t prefill_mask_size = has_prefill ? element_count(prefill->values[prefill->inputs[1]].shape) : 0;
  return {mask.shape.back(),
          logits.shape.back(),
          logits.dtype,
          read_count(program, "get_sliding_window"),
          prefill_mask_size / std::max<int64_t>(mask.shape.back(), 1),
          takes_embeddings(program),
          state_format == 0 && read_count(program, "get_n_self_layers") == 0};
}

void add_rope_facts(const RopeFrequencies& ropes, int64_t positions, pte::Program& program) {
  std::vector<pte::Value> indices;
  for (const std::vector<float>& frequencies : ropes) {
    const int64_t first_user = std::ranges::find(ropes, frequencies) - ropes.begin();
    if (first_user == std::ssize(indices)) {
      std::vector<pte::Value> values;
      for (const float frequency : frequencies) values.push_back({.kind = pte::Value::Kind::Double, .real = frequency});
      add_constants(kRopeFrequencies + std::to_string(first_user), values, program);
    }
    indices.push_back({pte::Value::Kind::Int, first_user});
  }
  add_constants(kBlockRopes, indices, program);
  add_constants(kRopePositions, {{pte::Value::Kind::Int, positions}}, program);
}

Decoder open_compiled(const Programs& programs, const runtime::Platform& platform, int64_t context) {
  const pte::Program& program = programs.decoder;
  const int64_t window = describe_decoder(program).window;
  const runtime::Platform shared = runtime::loading_once(platform);
  std::vector<Method> methods;
  for (const pte::Method& method : program.methods) {
    if (method.name.starts_with(kPrefillMethod) || method.name.starts_with(kDecodeMethod))
      methods.push_back(open_method(method, shared));
  }
  if (context > 0) std::erase_if(methods, [&](const Method& method) { return method.context() != context; });
  std::shared_ptr<ImageEmbeddings> images;
  if (programs.token_embedding) images = add_embeddings(programs, shared, methods);
  return {std::move(methods),
          {.window = window,
           .ropes = read_rope_frequencies(program),
           .positions = read_count(program, kRopePositions),
           .is_on_npu = true,
           .allocate = platform.allocate,
           .images = images}};
}

}  // namespace hexcast::generate
