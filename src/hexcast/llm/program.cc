#include "hexcast/llm/program.h"

#include <cmath>

#include "hexcast/base/error.h"
#include "hexcast/emit/pte.h"
#include "hexcast/pipeline/repair.h"
#include "hexcast/pipeline/stored_graph.h"

namespace hexcast::llm {
namespace {

using Kind = pte::Value::Kind;

/// ExecuTorch's limit is 4 GB, but models in the field keep to 2.
constexpr double kLargestShard = 2e9;
/// Qualcomm's compiler takes up to 8 bytes of memory for each weight of a binary, and as much again for each further
/// context. This many weights fit a laptop.
constexpr double kMostWeightsAtOnce = 6e8;
/// Smaller shards take less memory, and compile side by side. But each is one more call of the NPU for every token.
constexpr double kUsualWeightsAtOnce = 2.6e8;
constexpr double kUsualShards = 6;

double stored_bytes(const ir::Value& constant) {
  const auto count = static_cast<double>(element_count(constant.type.shape));
  if (!constant.type.encoding) return 2 * count;
  const ir::Grid& grid = constant.type.encoding->grid;
  return count * (grid.has_blocks() ? 0.5 + 1.0 / grid.block_size : grid.bits() / 8.0);
}

/// Estimates the compiled bytes of the embedding, each block and the LM head, in that order.
std::vector<double> stage_bytes(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods) {
  // These are roughly the bytes that the compiler adds to one method.
  constexpr double kForEachChannel = 8;
  constexpr double kForEachNode = 4000;
  const auto copies = static_cast<double>(methods.count());
  const auto bytes_of = [&](const Stage& built) {
    const ir::Graph& stage = built.graph;
    double weights = 0;
    double rest = kForEachNode * static_cast<double>(stage.nodes.size());
    for (const ir::Node& node : stage.nodes) {
      const auto entry = nodes.entries().find(stage.values[node.outputs[0]].name);
      if (entry == nodes.entries().end() || node.placement == ir::Unit::Cpu) continue;
      for (const ir::Value& operand : entry->second.operands) weights += operand.data ? stored_bytes(operand) : 0;
      if (weight_channel_axis(stage, node))
        rest += kForEachChannel * static_cast<double>(stage.type(node.outputs[0]).shape.back());
    }
    if (!methods.share_weights) return (weights + rest) * copies;
    // The methods of further contexts share most of the rest too.
    return weights + rest * (std::min(copies, 2.0) + std::max(copies - 2, 0.0) / 4);
  };
  const Weights shapes_only = weights_without_data(config);
  std::vector<double> sizes = {config.has_images ? 0 : bytes_of(embedding_stage(config, shapes_only, 1))};
  for (size_t i = 0; i < config.blocks.size(); ++i) {
    sizes.push_back(bytes_of(block_stage(config, shapes_only, i, 1)));
    // A decode step has its own tables of the experts' weights, with a byte for each.
    if (config.blocks[i].has_experts && methods.share_weights)
      sizes.back() += 3 * static_cast<double>(config.width * config.blocks[i].mlp_width);
  }
  sizes.push_back(bytes_of(head_stage(config, shapes_only, 1)));
  return sizes;
}

double sum_of(const std::vector<double>& sizes) {
  double total = 0;
  for (const double size : sizes) total += size;
  return total;
}

struct WeightCounts {
  double on_npu = 0;
  double bytes_on_cpu = 0;
};

WeightCounts count_weights(const quant::QuantizedNodes& nodes) {
  WeightCounts counts;
  for (const auto& [name, entry] : nodes.entries()) {
    for (const ir::Value& operand : entry.operands) {
      if (!operand.data) continue;
      if (entry.placement == ir::Unit::Cpu) {
        counts.bytes_on_cpu += static_cast<double>(bytes_for(operand.type.dtype, operand.type.shape));
      } else {
        counts.on_npu += static_cast<double>(operand.data->size());
      }
    }
  }
  return counts;
}

/// The blocks after which a shard ends, for shards of about equal size.
std::vector<std::string> find_cuts(const Config& config, const std::vector<double>& sizes, int64_t shards) {
  // The compiler drops a block's scale if that is 1.
  const char* last_tensor = config.has_block_scales ? "unscaled" : "output";
  std::vector<std::string> cuts;
  double done = sizes.front();
  for (size_t block = 0; block + 2 < sizes.size() && std::ssize(cuts) + 1 < shards; ++block) {
    done += sizes[block + 1];
    const double due = sum_of(sizes) * static_cast<double>(cuts.size() + 1) / static_cast<double>(shards);
    const bool is_last_chance = std::ssize(sizes) - 2 - static_cast<int64_t>(block) <= shards - 1 - std::ssize(cuts);
    if (done + sizes[block + 2] / 2 >= due || is_last_chance) cuts.push_back(tensor_name(block, last_tensor));
  }
  return cuts;
}

/// A runner copies the new keys and values into the KV cache as they are, and reads the logits as integers.
void check_ports(const ir::Graph& source, const ir::Graph& compiled) {
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    if (compiled.type(compiled.outputs.at(i)).encoding != source.type(source.outputs[i]).encoding)
      fail("the NPU cannot return the tensor {} as the integers that a runner needs",
           source.values[source.outputs[i]].name);
  }
}

void add_conventions(const Config& config, const ir::Graph& graph, pte::Program& program) {
  const ir::Encoding& logits = *graph.type(graph.outputs[0]).encoding;
  std::vector<std::pair<std::string, int64_t>> numbers = {{"get_ar_len", 1},
                                                          {"get_dim", config.width},
                                                          {"get_head_dim", config.head_size},
                                                          {"get_max_batch_size", 1},
                                                          {"get_max_seq_len", config.context},
                                                          {"get_max_context_len", config.context},
                                                          {"get_n_bos", 1},
                                                          {"get_n_eos", 1},
                                                          {"get_n_kv_heads", config.kv_heads},
                                                          {"get_n_layers", std::ssize(config.blocks)},
                                                          {"get_vocab_size", config.vocabulary},
                                                          {"get_logits_zero_point", logits.zero_point()}};
  const size_t cached_blocks = config.blocks_with_kv_cache().size();
  if (cached_blocks > 0)
    numbers.emplace_back("get_kv_io_bit_width", graph.type(graph.outputs[1]).encoding->grid.bits());
  if (config.has_recurrent_state()) numbers.emplace_back(generate::kStateFormat, generate::kStateFormatVersion);
  if (config.has_tables_on_cpu) {
    numbers.emplace_back("get_n_self_layers", cached_blocks);
    numbers.emplace_back("get_num_kv_shared_layers", config.blocks.size() - cached_blocks);
    numbers.emplace_back("get_global_head_dim", config.blocks.back().head_size);
  }
  if (config.compiled_window() > 0) numbers.emplace_back("get_sliding_window", config.compiled_window());
  for (const auto& [name, number] : numbers) add_constants(name, {{Kind::Int, number}}, program);
  generate::add_rope_facts(config.rope_frequencies(), config.positions, program);
  add_constants("get_use_kv_cache", {{Kind::Bool, 1}}, program);
  add_constants("get_logits_scale", {{.kind = Kind::Double, .real = logits.scale()}}, program);
  for (size_t i = 1; i <= 2 * cached_blocks; ++i) {
    const ir::Encoding& cache = *graph.type(graph.outputs[i]).encoding;
    add_constants(format("get_kv_output_{}_quant_attr", i - 1),
                  {{.kind = Kind::Double, .real = cache.scale()},
                   {Kind::Int, cache.zero_point()},
                   {Kind::Int, cache.grid.min},
                   {Kind::Int, cache.grid.max},
                   {.kind = Kind::String, .text = cache.grid.bits() == 8 ? "torch.uint8" : "torch.int32"}},
                  program);
  }
}

pte::Program compile_token_embedding(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods,
                                     compiler::Options options) {
  options.settings.quantized_io = false;
  ir::Module module;
  const auto add = [&](const char* stem, int64_t tokens) {
    const ir::Graph graph =
        quantized_graph(config, nodes, {.tokens = tokens, .slots = tokens, .part = Part::TokenEmbedding});
    module.methods.push_back(
        {.graph = pipeline::with_repairs(graph, methods.repairs), .name = generate::token_embedding_method(stem)});
  };
  add(generate::kDecodeMethod, 1);
  if (methods.prefill_tokens > 0) add(generate::kPrefillMethod, methods.prefill_tokens);
  return emit::to_pte(compiler::compile(module, options), options, emit::PortMemory::Callers);
}

}  // namespace

SizePlan plan_size(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods) {
  const std::vector<double> sizes = stage_bytes(config, nodes, methods);
  const auto needed = static_cast<int64_t>(std::ceil(sum_of(sizes) / kLargestShard));
  const WeightCounts counts = count_weights(nodes);
  const double weights = counts.on_npu * static_cast<double>(methods.contexts.size());
  const double usual =
      std::max(std::min(counts.on_npu / kUsualWeightsAtOnce, kUsualShards), weights / kMostWeightsAtOnce);
  const int64_t wanted = methods.shards > 0 ? methods.shards : static_cast<int64_t>(std::ceil(usual));
  return {static_cast<uint64_t>(sum_of(sizes) + counts.bytes_on_cpu),
          find_cuts(config, sizes, std::max(wanted, needed))};
}

ir::Module module_of(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods) {
  const std::vector<std::string> cuts = plan_size(config, nodes, methods).cuts;
  const Part part = config.has_images ? Part::AfterTokenEmbedding : Part::Whole;
  ir::Module module;
  // The first method of a .pte is its main one, and has the longest context.
  for (auto context = methods.contexts.rbegin(); context != methods.contexts.rend(); ++context) {
    const auto add = [&](const char* stem, int64_t tokens) {
      module.methods.push_back(
          {.graph = quantized_graph(config, nodes, {tokens, *context, config.compiled_window() > 0, part}),
           .name = generate::method_name(stem, *context, methods.contexts.back()),
           .cuts = cuts});
    };
    add(generate::kDecodeMethod, 1);
    if (methods.prefill_tokens > 0) add(generate::kPrefillMethod, methods.prefill_tokens);
  }
  return module;
}

compiler::Options options_for(const Config& config, const quant::QuantizedNodes& nodes, compiler::Options options) {
  options.settings.quantized_io = true;
  options.float_input = kEmbeddingsInput;
  // A second compile would take minutes, and a step's time follows from its bytes.
  options.asks_for_estimate = false;
  // With blockwise weights, level 3 can search for minutes for a place in the VTCM. It pays only for a large KV cache.
  const auto has_blocks = [](const ir::Value& value) {
    return value.type.encoding && value.type.encoding->grid.has_blocks();
  };
  const ir::Graph decoding = quantized_graph(config, nodes, {1, config.context});
  if (std::ranges::any_of(decoding.values, has_blocks) && !compiler::has_large_kv_cache(decoding, options.chip.vtcm_mb))
    options.form = compiler::kLevel2Form;
  return options;
}

CompiledProgram compile_program(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods,
                                const compiler::Options& given) {
  compiler::Options options = pipeline::with_form_of(options_for(config, nodes, given), methods.repairs);
  options.share_weights = methods.share_weights;
  ir::Module module = module_of(config, nodes, methods);
  for (ir::Method& method : module.methods) method.graph = pipeline::with_repairs(method.graph, methods.repairs);
  pipeline::release_constants(module.methods.front().graph);
  compiler::CompiledModule compiled = compiler::compile(module, options);
  CompiledProgram result = {.sdk_version = compiled.sdk_version(),
                            .coverage = coverage_of(*compiled.methods.back().kept.placement)};
  for (NodeNote& note : result.coverage.on_cpu) {
    if (config.has_tables_on_cpu && note.module.starts_with("model.embed_tokens"))
      note.reason = "this family's tables stay in the mapped file, where the CPU reads their rows";
  }
  for (size_t i = 0; i < compiled.methods.size(); ++i) {
    const compiler::CompiledMethod& method = compiled.methods[i];
    check_ports(module.methods[i].graph, method.kept.placement->graph);
    result.costs[method.source.name] = method.kept.costs().value();
    result.latencies[method.source.name] = method.prediction.latency;
  }
  result.programs = {emit::to_pte(std::move(compiled), options, emit::PortMemory::Callers)};
  add_conventions(config, module.methods.front().graph, result.programs.decoder);
  if (config.has_images) result.programs.token_embedding = compile_token_embedding(config, nodes, methods, options);
  return result;
}

void add_token_ids(const generate::Language& language, pte::Program& program) {
  if (language.bos) add_constants("get_bos_id", {{Kind::Int, *language.bos}}, program);
  if (language.eos) add_constants("get_eos_id", {{Kind::Int, *language.eos}}, program);
  std::vector<pte::Value> ends;
  for (const generate::Token token : language.stop_tokens) ends.push_back({Kind::Int, token});
  if (!ends.empty()) add_constants("get_eos_ids", ends, program);
}

}  // namespace hexcast::llm
