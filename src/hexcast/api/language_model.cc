#include "hexcast/api/language_model.h"

#include "hexcast/api/session.h"
#include "hexcast/generate/compiled_decoder.h"

namespace hexcast::api {
namespace {

constexpr int64_t kUsualPrefill = 32;

Path find_pte(const Path& given) {
  if (!is_directory(given)) return given;
  std::vector<std::string> found;
  for (const Path& file : std::filesystem::directory_iterator(given)) {
    if (file.extension() == ".pte") found.push_back(file.string());
  }
  if (found.size() != 1)
    fail("{}: holds {}; name one with --pre_gen_pte", given.string(), count_of(found.size(), ".pte file"));
  return found[0];
}

int64_t context_of(const Path& pte) {
  const pte::Program program = pte::read_pte(pte);
  return with_context(pte.string(), [&] { return generate::describe_decoder(program).context; });
}

}  // namespace

LanguageModel::LanguageModel(const LlmChoice& choice, bool needs_build)
    : options_(choice.build), device_(connect(choice.device, options_.qnn)), context_(options_.context) {
  Path folder = options_.source.model;
  if (!choice.ready.empty()) {
    pte_ = absolute(find_pte(choice.ready));
    folder = pte_.filename() == "model.pte" ? pte_.parent_path() : Path();
  } else if (!llm::is_bundle(folder) && needs_build) {
    if (exists(folder / ".unfinished"))
      fail("{}: its build did not finish; run `hexcast llm build` again", folder.string());
    if (device_) device_->prepare_for({.chip = resolve(options_.chip), .is_language_model = true});
    built_ = llm_build(options_);
    folder = built_->bundle;
  }
  if (llm::is_bundle(folder)) {
    bundle_ = llm::read_bundle(folder);
    pte_ = bundle_->pte();
    context_ = bundle_->context;
    options_.source = bundle_->source;
  } else if (!pte_.empty()) {
    context_ = context_of(pte_);
  }
}

int64_t LanguageModel::prefill_tokens() const {
  const int64_t own = bundle_ ? bundle_->methods.prefill_tokens : 0;
  return own > 0 ? own : std::min(kUsualPrefill, context_ / 2);
}

void LanguageModel::use_floats_of(const std::string& model) {
  options_.source = {.model = model, .tokenizer = options_.source.tokenizer, .lora = options_.source.lora};
  is_float_chosen_ = true;
}

std::string LanguageModel::float_name() const {
  return options_.source.checkpoint.empty() ? options_.source.model : options_.source.checkpoint.string();
}

const llm::Checkpoint& LanguageModel::checkpoint() {
  if (checkpoint_) return *checkpoint_;
  const bool is_recorded = bundle_ && !is_float_chosen_;
  checkpoint_ = with_context(is_recorded ? "the bundle's float model (--float names another)" : "the float model",
                             [&] { return open_checkpoint(options_.source); });
  if (bundle_ && checkpoint_->hash() != bundle_->hash) {
    if (is_recorded)
      fail("{}: has changed since the bundle was built; name the right model with --float", float_name());
    warn(format("{} is not the model that the bundle was built from", float_name()));
  }
  return *checkpoint_;
}

generate::Language LanguageModel::language() {
  if (bundle_) return bundle_->read_language();
  if (!options_.source.tokenizer.empty()) return generate::read_language(options_.source.tokenizer);
  if (!float_name().empty() || pte_.empty()) return generate::read_language(checkpoint().tokenizer_file);
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    if (exists(pte_.parent_path() / name)) return generate::read_language(pte_.parent_path() / name);
  }
  fail("{}: has no tokenizer beside it; name the model with -a, or give --tokenizer_model", pte_.string());
}

const llm::Config& LanguageModel::config() {
  if (!config_) config_ = llm::parse_config(bundle_ ? bundle_->config : checkpoint().config, context_);
  return *config_;
}

llm::GraphMaker LanguageModel::floats() {
  check_tensors(checkpoint(), config());
  return float_graphs(config(), float_weights(checkpoint(), config(), false));
}

llm::GraphMaker LanguageModel::quantized() {
  if (!bundle_) return nullptr;
  return [config = config(), nodes = bundle_->read_nodes()](llm::Extent extent) {
    return quantized_graph(config, nodes, extent);
  };
}

bool LanguageModel::needs_twin(bool needs_prefill) const {
  return bundle_ && (bundle_->methods.prefill_tokens > 0 ? bundle_->methods.share_weights : needs_prefill);
}

pte::Program LanguageModel::emulated_program(bool needs_prefill) {
  if (!needs_twin(needs_prefill)) return pte::read_pte(pte_);
  const qnn::Settings settings = resolve(options_.qnn);
  const quant::QuantizedNodes nodes = bundle_->read_nodes();
  const llm::Methods methods = {prefill_tokens(), false, bundle_->methods.shards};
  return compile_program(config(), nodes, methods, plan_size(config(), nodes, methods), {bundle_->chip, settings})
      .program;
}

generate::Decoder LanguageModel::compiled(bool needs_prefill) {
  const qnn::Settings settings = resolve(options_.qnn);
  const pte::Program program = emulated_program(needs_prefill);
  return with_context(pte_.string(), [&] {
    return generate::open_compiled(program, [&](const pte::QnnDelegate& delegate) {
      try {
        return qnn::load_on_emulator(settings, runtime::chip_of(delegate), delegate.context_binary);
      } catch (const Error& error) {
        if (bundle_ || !generate::describe_decoder(program).is_hybrid) throw;
        fail(
            "the emulator cannot load methods that share weights, so such a file needs a device (-s), or its bundle "
            "({})",
            error.what());
      }
    });
  });
}

}  // namespace hexcast::api
