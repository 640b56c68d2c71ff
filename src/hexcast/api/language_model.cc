#include "hexcast/api/language_model.h"

#include "hexcast/api/open_model.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/drivers/bundle_files.h"
#include "hexcast/drivers/text_generator.h"
#include "hexcast/llm/blocks.h"
#include "hexcast/llm/float_source.h"
#include "hexcast/llm/stored_weights.h"
#include "hexcast/platforms/emulator.h"
#include "hexcast/platforms/foreign_kernels.h"
#include "hexcast/tasks/t5/t5_graphs.h"
#include "hexcast/tasks/vision/vision_graph.h"

namespace hexcast::api {
namespace {

Path find_pte(const Path& given) {
  if (!is_directory(given)) return given;
  if (llm::is_bundle(given)) return given / "model.pte";
  std::vector<std::string> found;
  for (const Path& file : std::filesystem::directory_iterator(given)) {
    if (file.extension() == ".pte") found.push_back(file.string());
  }
  if (found.size() != 1)
    fail("{}: holds {}; name one with {}", given.string(), count_of(found.size(), ".pte file"), spelled("pre_gen_pte"));
  return found[0];
}

int64_t context_of(const Path& pte) {
  const pte::Program program = pte::read_pte(pte);
  return with_context(pte.string(), [&] { return drivers::describe_language_model(program).context; });
}

/// The folder that may be a bundle.
Path bundle_folder_of(const LlmChoice& choice) {
  if (choice.ready.empty()) return choice.build.source.model;
  const Path pte = absolute(find_pte(choice.ready));
  return pte.filename() == "model.pte" ? pte.parent_path() : Path();
}

bool is_text_to_text_bundle(const Path& folder) {
  std::error_code ignored;
  return !folder.empty() && exists(folder / drivers::kTextToTextDescription, ignored);
}

bool is_any_bundle(const Path& folder) { return llm::is_bundle(folder) || is_text_to_text_bundle(folder); }

std::string name_of(const llm::Source& source) {
  return source.checkpoint.empty() ? source.model : source.checkpoint.string();
}

}  // namespace

LanguageModel::LanguageModel(const LlmChoice& choice, bool needs_build, const std::string& float_model)
    : options_(choice.build),
      device_(connect(choice.device, options_.qnn)),
      context_(options_.context),
      float_model_(float_model) {
  llm::Source& source = options_.source;
  Path folder = bundle_folder_of(choice);
  refuse_bundle_of_other_command(folder, "llm");
  if (is_any_bundle(folder) && !source.lora.empty() && float_model.empty())
    throw UsageError("a bundle is built already, so it takes no adapter; build another with " + spelled("lora"));
  if (!choice.ready.empty()) {
    pte_ = absolute(find_pte(choice.ready));
  } else if (!is_any_bundle(folder) && needs_build) {
    if (device_) device_->prepare_for({.chip = resolve(options_.chip), .is_language_model = true});
    options_.emulated_samples = 0;
    built_ = llm_build(options_);
    folder = built_->bundle;
  }
  if (llm::is_bundle(folder)) {
    bundle_ = llm::read_bundle(folder);
    pte_ = bundle_->pte();
    context_ = bundle_->context;
  } else if (is_text_to_text_bundle(folder)) {
    const Json description = drivers::read_description(folder, "text_to_text", drivers::kTextToTextVersion);
    with_json_context(folder.string(), [&] { context_ = description.at("context"); });
    text_to_text_bundle_ = folder;
    pte_ = folder / "model.pte";
  } else if (!pte_.empty()) {
    context_ = context_of(pte_);
  }
  if (!float_model.empty())
    source = {.model = float_model, .tokenizer = source.tokenizer, .lora = built_ ? Path() : source.lora};
}

bool LanguageModel::has_encoder() {
  if (is_bundle()) return !bundle_;
  return pte_.empty() ? tasks::is_t5(checkpoint()) : drivers::has_encoder(pte::read_pte(pte_));
}

drivers::TextToText LanguageModel::text_to_text(const std::string& place) {
  if (place == "emulator") {
    const runtime::Platform emulator = platforms::emulator(resolve(options_.qnn));
    return drivers::TextToText(drivers::EncoderDecoder::of_program(pte::read_pte(pte_), emulator));
  }
  if (!is_bundle()) {
    if (place != "float") fail("{}: runs only on the emulator, as it has no bundle", pte_.string());
    return float_text_to_text(tasks::read_t5(checkpoint()), context_);
  }
  if (place != "float") return drivers::TextToText(open_quantized_methods(text_to_text_bundle_));
  const NamedModel named({text_to_text_bundle_.string()}, drivers::kTextToTextDescription);
  return float_text_to_text(named.float_model(tasks::open_t5, float_model_), context_);
}

int64_t LanguageModel::prefill_tokens() const {
  const int64_t own = bundle_ ? bundle_->methods.prefill_tokens : 0;
  return own > 0 ? own : std::max<int64_t>(std::min(options_.prefill_tokens, contexts().front() / 2), 1);
}

int64_t LanguageModel::vocabulary() {
  if (bundle_ || pte_.empty()) return config().vocabulary;
  return drivers::describe_language_model(pte::read_pte(pte_)).vocabulary;
}

std::string LanguageModel::float_name() {
  const Path name = name_of(checkpoint().source);
  return (name.is_absolute() ? name.filename() : name).string();
}

llm::Checkpoint LanguageModel::open_recorded_checkpoint() const {
  std::vector<llm::Source> sources = bundle_->float_sources();
  if (built_) sources = {options_.source};
  std::string changed;
  for (const llm::Source& source : sources) {
    if (!llm::is_present(source)) continue;
    llm::Checkpoint found = open_checkpoint(source);
    if (found.hash() == bundle_->hash) return found;
    changed = name_of(source);
  }
  if (!changed.empty()) fail("{}: has changed since the bundle was built", changed);
  const llm::Source& last = sources.back();
  fail("cannot find {}{}", name_of(last), last.lora.empty() ? "" : " with its adapter " + last.lora.string());
}

llm::Checkpoint LanguageModel::open_chosen_checkpoint() const {
  refuse_unnamed_adapter(options_.source);
  llm::Checkpoint chosen = open_checkpoint(options_.source);
  if (!bundle_ || chosen.hash() == bundle_->hash) return chosen;
  // The chosen model may be the base of the bundle's adapter.
  bool had_adapter = false;
  for (const llm::Source& recorded : bundle_->float_sources()) {
    had_adapter = !recorded.lora.empty();
    if (!had_adapter || !options_.source.lora.empty() || !exists(recorded.lora)) continue;
    llm::Checkpoint adapted = llm::open_checkpoint({.model = float_model_, .lora = recorded.lora});
    if (adapted.hash() == bundle_->hash) return adapted;
  }
  warn(format("{} is not the model that the bundle was built from{}", float_model_,
              had_adapter ? format("; that had an adapter, which {} can name", spelled("lora")) : ""));
  return chosen;
}

const llm::Checkpoint& LanguageModel::checkpoint() {
  if (checkpoint_) return *checkpoint_;
  if (bundle_ && float_model_.empty()) {
    checkpoint_ = with_context(format("the bundle's float model (in `llm eval`, {} names another)", spelled("float")),
                               [&] { return open_recorded_checkpoint(); });
  } else {
    checkpoint_ = with_context("the float model", [&] { return open_chosen_checkpoint(); });
  }
  return *checkpoint_;
}

generate::Language LanguageModel::language() {
  // Without that file, a model with images would silently get another prompt.
  if (bundle_ && config().has_images) map_file(bundle_->folder / generate::kImageSettingsFile);
  if (bundle_) return bundle_->read_language();
  if (is_bundle()) return generate::read_language(text_to_text_bundle_ / "tokenizer.json");
  if (!name_of(options_.source).empty() || pte_.empty()) return checkpoint().read_language();
  if (!options_.source.tokenizer.empty()) return generate::read_language(options_.source.tokenizer);
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    if (exists(pte_.parent_path() / name)) return generate::read_language(pte_.parent_path() / name);
  }
  fail("{}: has no tokenizer beside it; name the model with {}, or give {}", pte_.string(), spelled("artifact"),
       spelled("tokenizer_model"));
}

const llm::Config& LanguageModel::config() {
  if (!config_) config_ = llm::parse_config(bundle_ ? bundle_->config : checkpoint().config, context_);
  if (!bundle_) return *config_;
  if (bundle_->common_tokens < 0 || bundle_->common_tokens >= config_->vocabulary)
    fail("{}: its common_tokens must be fewer than its vocabulary", bundle_->description().string());
  config_->positions = bundle_->positions;
  config_->common_tokens = bundle_->common_tokens;
  return *config_;
}

llm::GraphMaker LanguageModel::floats() {
  check_tensors(checkpoint(), config());
  return float_graphs(config(), float_weights(checkpoint(), config(), false));
}

llm::GraphMaker LanguageModel::quantized() {
  if (!bundle_) return nullptr;
  return [config = config(), nodes = nodes()](llm::Extent extent) { return quantized_graph(config, nodes, extent); };
}

ir::Graph LanguageModel::float_vision_encoder() { return tasks::vision_encoder(checkpoint(), config().width, false); }

const quant::QuantizedNodes& LanguageModel::nodes() {
  if (!nodes_) nodes_ = bundle_.value().read_nodes();
  return *nodes_;
}

std::vector<analysis::Layer> LanguageModel::probe_blocks(const generate::Tokens& tokens) {
  const llm::Weights weights = float_weights(checkpoint(), config(), bundle_.value().is_rotated);
  const quant::Samples samples = samples_of(config(), Tensor::of({1, std::ssize(tokens)}, tokens));
  const auto quantize = [&](const ir::Graph& block) { return nodes().put_into(block); };
  return pipeline::probe_blocks(blocks_of(config(), weights, std::ssize(tokens)), quantize, samples.read(0));
}

bool LanguageModel::needs_twin(bool needs_prefill) const {
  return bundle_ && (bundle_->methods.share_weights || (needs_prefill && bundle_->methods.prefill_tokens == 0));
}

generate::Programs LanguageModel::emulated_programs(bool needs_prefill, int64_t token_count) {
  if (!needs_twin(needs_prefill)) return generate::read_programs(pte_);
  llm::Methods methods = bundle_->methods;
  methods.share_weights = false;
  if (needs_prefill) methods.prefill_tokens = prefill_tokens();
  if (token_count > 0)
    methods.contexts = {*std::ranges::lower_bound(bundle_->methods.contexts, std::min(token_count, context_))};
  const compiler::Options options = {.chip = bundle_->chip,
                                     .qnn = resolve(options_.qnn),
                                     .runtime = emit::kExecuTorch,
                                     .cache = cache_if(options_.use_cache)};
  generate::Programs programs = compile_program(config(), nodes(), methods, options).programs;
  if (config().has_images) programs.vision_encoder = pte::read_pte(bundle_->folder / generate::kVisionEncoderFile);
  return programs;
}

generate::Decoder LanguageModel::compiled(bool needs_prefill, int64_t token_count) {
  const generate::Programs programs = emulated_programs(needs_prefill, token_count);
  runtime::Platform platform = platforms::emulator(resolve(options_.qnn));
  if (!pte::is_from_hexcast(programs.decoder)) platform.read_foreign_kernel = platforms::read_foreign_kernel;
  return with_context(pte_.string(), [&] { return generate::open_compiled(programs, platform); });
}

}  // namespace hexcast::api

hexcast::LlmForm hexcast::form_of(const LlmChoice& choice) {
  if (api::is_any_bundle(api::bundle_folder_of(choice))) return LlmForm::Bundle;
  return choice.ready.empty() ? LlmForm::Checkpoint : LlmForm::Pte;
}
