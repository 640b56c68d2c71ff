#include "hexcast/api/llm_build.h"

#include "hexcast/api/checks.h"
#include "hexcast/api/llm_plan.h"
#include "hexcast/api/saving.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/api/text_to_text.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/api/vision_build.h"
#include "hexcast/llm/bundle.h"
#include "hexcast/llm/calibration.h"
#include "hexcast/llm/checked_program.h"
#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/llm/float_source.h"
#include "hexcast/llm/quantize.h"
#include "hexcast/llm/stored_weights.h"
#include "hexcast/pipeline/repair.h"
#include "hexcast/pipeline/stored_graph.h"
#include "hexcast/tasks/t5/t5_checkpoint.h"

namespace hexcast {
namespace {

/// A digest of all that makes the float model.
Digest digest_of(const llm::Bundle& bundle) { return Digest().add(bundle.hash, bundle.config.dump(), bundle.context); }

/// A bundle of version 1 has no manifest, without which its report and its tokenizer would outlive it.
Manifest manifest_of_old_bundle(const Path& folder) {
  Manifest manifest;
  if (!llm::is_bundle(folder)) return manifest;
  for (const std::vector<std::string>& names : {llm::kBundleFiles, api::kReportNames}) {
    for (const std::string& name : names) {
      if (exists(folder / name)) manifest[name] = {content_hash(folder / name), {"model.pte"}};
    }
  }
  return manifest;
}

/// Takes a checkpoint to a bundle. Nothing appears in the output folder until the bundle has been checked.
class BundleBuild {
 public:
  BundleBuild(const LlmBuildOptions& options, passes::Workarounds workarounds)
      : options_(options),
        target_{{.chip = api::resolve(options.chip),
                 .qnn = api::resolve(options.qnn),
                 .runtime = emit::kExecuTorch,
                 .settings = {.shared_buffer = options.shared_buffer, .performance_mode = options.performance_mode},
                 .cache = api::cache_if(options.use_cache),
                 .workarounds = workarounds}},
        plan_(api::make_plan(options, target_.options.chip)) {
    if (options.emulated_samples != 0) target_.run = api::runner_on(options.qnn, nullptr);
  }

  LlmBuildResult run() {
    const llm::Source& source = options_.source;
    qnn::locate_libraries(options_.qnn.libraries);
    // Only the checkpoint tells which kind of bundle this will be, but another task's folder is refused before a
    // download.
    std::error_code ignored;
    if (!exists(options_.output_folder / drivers::kTextToTextDescription, ignored))
      api::require_folder_for_bundle(options_.output_folder, "bundle.json");
    refuse_unnamed_adapter(source);
    std::optional<llm::Checkpoint> checkpoint = open_checkpoint(source);
    if (tasks::is_t5(*checkpoint)) return api::build_text_to_text(options_, *checkpoint);

    api::require_folder_for_bundle(options_.output_folder, "bundle.json");
    OutputFolder folder(options_.output_folder, results(),
                        {source.checkpoint, source.params, source.lora, options_.calibration, options_.recipe});
    open(*checkpoint, folder);
    if (config_.has_images) {
      vision_.emplace(options_, config_, *language_, folder);
      result_.vision_encoder = vision_->build_encoder(*checkpoint, digest_of(bundle_));
    }
    const llm::Quantized quantized = quantize(*checkpoint, folder);
    const llm::GraphMaker graphs = [&](llm::Extent extent) {
      return quantized_graph(config_, quantized.nodes, extent);
    };
    const llm::Check check(config_, *language_, float_weights(*checkpoint, config_, false), graphs, quantized.target);
    if (vision_) vision_->check_answers(*checkpoint, graphs);
    checkpoint.reset();

    plan_shards(quantized.nodes);
    save_program(compile_and_check(config_, quantized.nodes, bundle_.methods, target_, check), folder);
    save_quantized(quantized, folder);
    for (const auto& [name, content] : language_files(*language_)) write_file(folder.stage(name), content);
    // bundle.json makes the folder a bundle, so it comes last.
    write_file(folder.stage(bundle_.description().filename()), json_text(describe_bundle(bundle_)));
    folder.commit();
    return result_;
  }

 private:
  std::string recipe_name() const { return names_.recipe(options_.output_folder, options_.recipe); }

  OutputFolder::Results results() const {
    OutputFolder::Results results = api::vision_encoder_files();
    results.is_also = [this, is_of_encoder = results.is_also](const std::string& name) {
      return names_.is_of_fault(name) || is_of_encoder(name);
    };
    results.derived = api::kReportNames;
    results.adopt = [this] { return manifest_of_old_bundle(options_.output_folder); };
    std::ranges::copy(llm::kBundleFiles, std::back_inserter(results.names));
    results.names.push_back(recipe_name());
    return results;
  }

  void open(const llm::Checkpoint& checkpoint, OutputFolder& folder) {
    llm::Methods methods = api::methods_of(options_);
    methods.repairs = plan_.recipe.repairs;
    config_ = llm::parse_config(checkpoint.config, options_.context);
    check_tensors(checkpoint, config_);
    config_.common_tokens = common_tokens_for(config_, plan_.recipe);
    if (!config_.has_images) api::refuse_changed(options_, "calibration_images", "for a model that takes no images");
    const bool needs_fp16 = config_.has_recurrent_state() || config_.experts.count > 0;
    if (const qnn::Chip& chip = target_.options.chip; needs_fp16 && !chip.has_fp16)
      fail("{} has no fp16, which recurrent blocks and mixtures of experts need", chip.name);
    if (options_.shards < 0 || options_.shards > std::ssize(config_.blocks))
      throw UsageError(format("{} must be from 1 to {}, the model's number of blocks", spelled("num_sharding"),
                              config_.blocks.size()));
    with_context(options_.recipe.string(), [&] { check_rules(config_, plan_.recipe); });
    language_ = checkpoint.read_language();
    folder.protect({checkpoint.folder, language_->tokenizer_file});
    folder.protect(language_->settings_folders);

    bundle_ = {.folder = options_.output_folder,
               .source = llm::record_source(checkpoint.source, options_.output_folder),
               .hash = checkpoint.hash(),
               .config = checkpoint.config,
               .context = options_.context,
               .positions = config_.positions,
               .common_tokens = config_.common_tokens,
               .scheme = plan_.target.is_given() ? "auto" : plan_.recipe.options.scheme.name,
               .kv_bits = plan_.kv_bits(),
               .is_rotated = can_rotate(config_),
               .methods = methods,
               .chip = target_.options.chip,
               .tokenizer_name = language_->tokenizer_name()};
    result_ = {.bundle = bundle_.folder,
               .pte = bundle_.pte(),
               .quantized = bundle_.quantized(),
               .scheme = bundle_.scheme,
               .kv_bits = bundle_.kv_bits,
               .context = bundle_.context,
               .chip = bundle_.chip.describe(),
               .contexts = bundle_.methods.contexts};
  }

  Tensor remembered_windows(Digest key, int64_t count, const std::function<Tensor()>& generate) const {
    key.add(count);
    for (const auto& [name, content] : language_files(*language_)) key.add(name, content);
    const generate::Tokens tokens =
        target_.options.cache.remember(key, [&] { return generate().to_vector<generate::Token>(); });
    return Tensor::of({std::ssize(tokens) / window_length(config_), window_length(config_)}, tokens);
  }

  Tensor text_windows(const llm::Weights& weights, int64_t count) const {
    if (!options_.calibration.empty()) return read_calibration(options_.calibration, config_, *language_, count);
    return remembered_windows(digest_of(bundle_), count,
                              [&] { return generate_calibration(weights, config_, *language_, count); });
  }

  /// With images, the model's answers about them make up half of the tokens. The text comes last, as a target is
  /// measured on the last window.
  Tensor calibration_windows(const llm::Weights& weights) const {
    const int64_t in_all = options_.calibration_tokens.value_or(llm::default_calibration_tokens(config_, plan_.recipe));
    if (!vision_) return text_windows(weights, in_all);
    const int64_t count = divide_up(in_all, 2);
    Digest key = digest_of(bundle_);
    for (const auto& [first_token, rows] : vision_->embeddings()->all()) key.add(rows.bytes());
    const Tensor with_images = remembered_windows(key, count, [&] {
      return generate_calibration(weights, config_, vision_->calibration_prompts(), vision_->embeddings(), count);
    });
    return llm::join_windows(with_images, text_windows(weights, count));
  }

  std::optional<Tensor> varied_windows(const llm::Weights& weights, int64_t calibration_tokens) const {
    const int64_t count = llm::varied_token_count(config_, plan_.recipe, calibration_tokens);
    if (count == 0) return std::nullopt;
    return remembered_windows(Digest("varied text").add(digest_of(bundle_).text()), count,
                              [&] { return generate_varied_text(weights, config_, *language_, count); });
  }

  llm::Quantized quantize(const llm::Checkpoint& checkpoint, const OutputFolder& folder) const {
    const llm::Weights weights = float_weights(checkpoint, config_, bundle_.is_rotated);
    const Tensor windows = calibration_windows(weights);
    return llm::quantize(config_, weights, float_weights(checkpoint, config_, false),
                         {plan_.recipe,
                          plan_.target,
                          windows,
                          varied_windows(weights, windows.size()),
                          {target_.options.cache, digest_of(bundle_)},
                          folder.staging(),
                          vision_ ? vision_->embeddings() : nullptr,
                          [&](const quant::QuantizedNodes& nodes) { return size_of(nodes, folder); }});
  }

  /// Much of a small .pte is the NPU's code, whose size is hard to predict. But such a model compiles in seconds.
  uint64_t size_of(const quant::QuantizedNodes& nodes, const OutputFolder& folder) const {
    constexpr uint64_t kLargestCompiled = 20'000'000;
    uint64_t bytes = plan_size(config_, nodes, bundle_.methods).bytes;
    if (bytes > kLargestCompiled) return bytes;
    // After a failure, the prediction stands. The final compile meets that failure again, and repairs it.
    pipeline::repairable_failure_of(target_.options, [&] {
      pte::Program program = compile_program(config_, nodes, bundle_.methods, target_.options).programs.decoder;
      llm::add_token_ids(*language_, program);
      const Path file = folder.staging() / "candidate.pte";
      pte::write_pte(file, program);
      bytes = file_size(file);
      remove(file);
    });
    return bytes;
  }

  void plan_shards(const quant::QuantizedNodes& nodes) {
    const llm::SizePlan plan = plan_size(config_, nodes, bundle_.methods);
    result_.predicted_size = plan.bytes;
    result_.shards = bundle_.methods.shards = std::ssize(plan.cuts) + 1;
    if (options_.shards > 0 && result_.shards > options_.shards)
      warn(format("the .pte will have about {}, so it is cut into {} shards", describe_bytes(plan.bytes),
                  result_.shards));
  }

  void save_program(llm::CheckedProgram checked, OutputFolder& folder) {
    llm::CompiledProgram& compiled = checked.compiled;
    llm::add_token_ids(*language_, compiled.programs.decoder);
    const Path staged = folder.stage(bundle_.pte().filename());
    pte::write_pte(staged, compiled.programs.decoder);
    bundle_.methods.repairs = checked.repairs;

    result_.size = checked.report.verdict->size = file_size(staged);
    if (const std::optional<pte::Program>& embedding = compiled.programs.token_embedding) {
      const Path file = folder.stage(generate::kTokenEmbeddingFile);
      pte::write_pte(file, *embedding);
      checked.report.verdict->size += file_size(file);
    }
    if (static_cast<double>(result_.size) > 1e6 * plan_.target.megabytes.value_or(ir::kInfinity))
      checked.report.verdict->problems.push_back(
          format("the .pte has {}, where {} MB are allowed", describe_bytes(result_.size), *plan_.target.megabytes));
    result_.oldest_runtime = compiled.sdk_version;
    result_.in_fp16 = compiled.coverage.in_fp16;
    result_.on_cpu = compiled.coverage.on_cpu;
    for (const auto& [method, costs] : compiled.costs) result_.estimates[method] = api::estimate_of(costs);
    result_.latencies = compiled.latencies;
    result_.prefill_tokens = bundle_.methods.prefill_tokens;
    save_cases(checked.cases, names_, bundle_.pte(), folder, checked.report.verdict->faults);
    if (vision_) vision_->complete(checked.report);
    result_.report = std::move(checked.report);
  }

  void save_quantized(const llm::Quantized& quantized, OutputFolder& folder) {
    const ir::Graph whole = quantized_graph(config_, quantized.nodes, {window_length(config_), window_length(config_)});
    pipeline::save_graph(folder.stage(bundle_.quantized().filename()), whole);
    result_.layers_by_bits = api::count_layers_by_bits(whole);
    result_.calibration_tokens = quantized.calibration_tokens;
    if (!quantized.target) return;
    quant::Recipe recipe = quantized.recipe;
    recipe.repairs = bundle_.methods.repairs;
    result_.recipe = api::save_recipe(recipe, recipe_name(), bundle_.pte(), folder);
  }

  const LlmBuildOptions& options_;
  pipeline::Target target_;
  api::LlmPlan plan_;
  api::FileNames names_ = api::FileNames("model");
  llm::Config config_;
  std::optional<generate::Language> language_;
  std::optional<api::VisionBuild> vision_;
  llm::Bundle bundle_ = {};
  LlmBuildResult result_;
};

}  // namespace

LlmBuildResult api::build_bundle(const LlmBuildOptions& options, passes::Workarounds workarounds) {
  return BundleBuild(options, workarounds).run();
}

LlmBuildResult llm_build(const LlmBuildOptions& options) { return api::build_bundle(options, {}); }

}  // namespace hexcast
