#include "hexcast/api/llm_bundle.h"
#include "hexcast/api/saving.h"
#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/generate/decoder.h"
#include "hexcast/llm/bundle.h"
#include "hexcast/llm/calibration.h"
#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/llm/float_source.h"
#include "hexcast/llm/quantize.h"
#include "hexcast/llm/unfinished.h"

namespace hexcast {
namespace {

llm::Precision precision_of(const LlmBuildOptions& options, const qnn::Chip& chip) {
  const quant::Scheme& scheme = quant::find_scheme(options.scheme);
  if (scheme.name != "16a8w" && scheme.name != "16a4w" && scheme.name != "16a4w_block")
    throw UsageError(format("{} takes 16a8w, 16a4w or 16a4w_block, but got {}", spelled("ptq"), options.scheme));
  if (options.kv_bits != 0 && options.kv_bits != 8 && options.kv_bits != 16)
    throw UsageError(spelled("kv_bits") + " takes 8 or 16");
  if (options.kv_bits == 16 && !chip.has_16x16())
    fail("{} cannot multiply two 16-bit tensors, so its KV cache needs {}", chip.describe(), spelled("kv_bits", "8"));
  return {scheme, options.kv_bits != 0 ? options.kv_bits : (chip.has_16x16() ? 16 : 8)};
}

llm::Methods methods_of(const LlmBuildOptions& options) {
  if (options.mode != "hybrid" && options.mode != "kv")
    throw UsageError(format("{} takes hybrid or kv, but got {}", spelled("model_mode"), options.mode));
  constexpr int64_t kLongest = 1 << 17;
  if (options.context < 4 || options.context > kLongest)
    throw UsageError(format("{} must be from 4 to {}", spelled("max_seq_len"), kLongest));
  if (options.calibration_tokens < 1) throw UsageError(spelled("calibration_tokens") + " must be positive");
  if (options.mode == "kv") return {0, false, options.shards};
  if (options.prefill_tokens < 1 || options.prefill_tokens >= options.context)
    throw UsageError(format("{} must be from 1 to {}, below {}", spelled("prefill_ar_len"), options.context - 1,
                            spelled("max_seq_len")));
  return {options.prefill_tokens, options.share_weights, options.shards};
}

/// A digest of all that makes the float model.
Digest digest_of(const llm::Bundle& bundle) {
  return Digest(HEXCAST_VERSION).add(bundle.hash, bundle.config.dump(), bundle.context);
}

/// A digest of all that decides the text which a model writes for its own calibration.
Digest own_text_key(const llm::Bundle& bundle, const generate::Language& language, int64_t token_count) {
  Digest key = digest_of(bundle).add(token_count);
  for (const auto& [name, content] : language_files(language)) key.add(name, content);
  return key;
}

void refuse_to_overwrite_a_model(const Path& folder) {
  if (llm::holds_a_model(folder))
    fail("{}: holds a model or an adapter, whose tokenizer files a bundle would replace; give {} a folder of its own",
         folder.string(), spelled("output_folder"));
}

/// A bundle of version 1 has no manifest, without which its report and its tokenizer would outlive it.
void adopt_unrecorded_bundle(const Path& folder) {
  if (!llm::is_bundle(folder) || !read_manifest(folder).empty()) return;
  Manifest manifest;
  for (const std::vector<std::string>& names : {llm::kBundleFiles, api::kReportNames}) {
    for (const std::string& name : names) {
      if (exists(folder / name)) manifest[name] = {content_hash(folder / name), {"model.pte"}};
    }
  }
  write_manifest(folder, manifest);
}

void count_layers(const ir::Graph& graph, LlmBuildResult& result) {
  for (const ir::Node& node : graph.nodes) {
    if (!weight_channel_axis(graph, node)) continue;
    const ir::Grid& grid = graph.type(node.inputs[1]).encoding->grid;
    ++result.layers_by_bits[grid == ir::kBlockwise4 ? 4 : grid.bits()];
  }
}

void plan_shards(llm::Bundle& bundle, const llm::Config& config, const quant::QuantizedNodes& nodes,
                 LlmBuildResult& result) {
  const llm::SizePlan plan = plan_size(config, nodes, bundle.methods);
  const int64_t wanted_shards = bundle.methods.shards;
  result.predicted_size = plan.bytes;
  result.shards = bundle.methods.shards = std::ssize(plan.cuts) + 1;
  if (wanted_shards > 0 && result.shards > wanted_shards)
    warn(format("the .pte will have about {}, so it is cut into {} shards", describe_bytes(plan.bytes), result.shards));
}

/// bundle.json makes the folder a bundle, so it comes last.
void stage_descriptions(const llm::Bundle& bundle, const generate::Language& language, OutputFolder& folder) {
  for (const auto& [name, content] : language_files(language)) write_file(folder.stage(name), content);
  write_file(folder.stage(bundle.description().filename()), json_text(describe_bundle(bundle)));
}

LlmBuildResult write_bundle(const LlmBuildOptions& options, api::BundleCompiler& compiler) {
  const qnn::Chip& chip = compiler.target().chip;
  const llm::Precision precision = precision_of(options, chip);
  const llm::Methods methods = methods_of(options);
  const Cache& cache = compiler.target().cache;
  qnn::locate_libraries(options.qnn.libraries);
  const llm::Source& source = options.source;
  refuse_to_overwrite_a_model(options.output_folder);
  refuse_unnamed_adapter(source);
  OutputFolder folder(
      options.output_folder,
      {.names = llm::kBundleFiles, .is_also = api::is_in_fault_folder_of_bundle, .derived = api::kReportNames},
      {source.checkpoint, source.params, source.lora, options.calibration});

  std::optional<llm::Checkpoint> checkpoint = open_checkpoint(source);
  const llm::Config config = llm::parse_config(checkpoint->config, options.context);
  check_tensors(*checkpoint, config);
  if (options.shards < 0 || options.shards > std::ssize(config.blocks))
    throw UsageError(
        format("{} must be from 1 to {}, the model's number of blocks", spelled("num_sharding"), config.blocks.size()));
  const generate::Language language = checkpoint->read_language();
  folder.protect({checkpoint->folder, language.tokenizer_file});
  folder.protect(language.settings_folders);
  llm::Bundle bundle = {options.output_folder,
                        llm::record_source(checkpoint->source, options.output_folder),
                        checkpoint->hash(),
                        checkpoint->config,
                        options.context,
                        precision.scheme.name,
                        precision.kv_bits,
                        can_rotate(config),
                        methods,
                        chip,
                        language.tokenizer_name()};

  std::optional<Tensor> windows;
  if (!options.calibration.empty())
    windows = read_calibration(options.calibration, config, language, options.calibration_tokens);
  const Digest calibration =
      windows ? digest_of(bundle).add(windows->bytes()) : own_text_key(bundle, language, options.calibration_tokens);
  const llm::UnfinishedBuild unfinished(bundle.folder, Digest(calibration).add(bundle.scheme, bundle.kv_bits));
  const Path& scratch = unfinished.stages();
  if (exists(scratch)) warn("going on with an interrupted build");
  const llm::Weights weights = float_weights(*checkpoint, config, bundle.is_rotated);
  if (const Path written = scratch / "tokens.pt"; !windows) {
    const auto write = [&] {
      formats::write_torch_tensor(written, generate_calibration(weights, config, language, options.calibration_tokens));
    };
    if (!exists(written)) cache.remember_file(calibration, written, write);
    windows = formats::read_torch_tensor(map_file(written));
  }
  const quant::QuantizedNodes nodes =
      quantize_in_stages(config, weights, precision, *windows, scratch, {cache, digest_of(bundle)});
  checkpoint.reset();

  LlmBuildResult result = {bundle.folder, bundle.pte(), bundle.quantized()};
  result.scheme = bundle.scheme;
  result.kv_bits = bundle.kv_bits;
  result.context = bundle.context;
  result.calibration_tokens = windows->size();
  result.chip = chip.describe();
  plan_shards(bundle, config, nodes, result);
  compiler.compile(bundle, config, nodes, language, generate::rows_of(*windows, 0, 1).to_vector<generate::Token>(),
                   folder, result);
  const ir::Graph whole = quantized_graph(config, nodes, {window_length(config), window_length(config)});
  count_layers(whole, result);
  llm::save_graph(folder.stage(bundle.quantized().filename()), whole);
  stage_descriptions(bundle, language, folder);
  adopt_unrecorded_bundle(bundle.folder);
  folder.commit();
  unfinished.finish();
  return result;
}

}  // namespace

LlmBuildResult api::build_bundle(const LlmBuildOptions& options, passes::Workarounds workarounds) {
  if (options.emulated_samples.value_or(0) > 1)
    throw UsageError(format("the check has one text, so {} takes only 0 or 1", spelled("emulate")));
  BundleCompiler compiler(options, workarounds);
  LlmBuildResult result = write_bundle(options, compiler);
  compiler.check(result);
  return result;
}

LlmBuildResult llm_build(const LlmBuildOptions& options) { return api::build_bundle(options, {}); }

}  // namespace hexcast
