#include <random>

#include "hexcast/api/device_decoder.h"
#include "hexcast/api/photos.h"
#include "hexcast/api/vision_build.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/drivers/text_generator.h"
#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/generate/conversation.h"
#include "hexcast/tasks/vision/image_answers.h"

namespace hexcast {
namespace {

void check(const LlmRunOptions& options) {
  const std::string& place = options.place;
  if (!place.empty() && place != "host" && place != "emulator" && place != "float")
    throw UsageError(format("{} takes host, emulator or float, but got {}", spelled("on"), place));
  if (!place.empty() && options.model.device.is_given())
    throw UsageError(format("give {} or {}, not both", spelled("on"), spelled("device")));
  if (!options.draft.empty() && !options.images.empty())
    throw UsageError(format("a draft model cannot see an image; leave {} out", spelled("draft")));
  if (!(options.temperature >= 0) || !(options.top_p > 0 && options.top_p <= 1) || options.most_tokens < 0)
    throw UsageError(format("{} and {} must be 0 or more, and {} above 0 and at most 1", spelled("temperature"),
                            spelled("seq_len"), spelled("top_p")));
}

bool is_speculating(const LlmRunOptions& options) { return options.speculate || !options.draft.empty(); }

bool runs_on_emulator(const api::LanguageModel& model, const std::string& place) {
  return place == "emulator" || (place.empty() && !model.is_bundle());
}

generate::Decoder open_decoder(api::LanguageModel& model, const std::string& place, bool verifies_drafts,
                               bool has_images) {
  if (runs_on_emulator(model, place)) return model.compiled(false);
  if (place == "host" && !model.bundle())
    fail("{}: runs only on the emulator, as it has no bundle", model.pte().string());
  llm::HostMethods methods = {{1, model.prefill_tokens()}, model.contexts()};
  // Each step reads all weights and the whole cache, so a long prompt is faster in wider ones than the NPU's.
  constexpr int64_t kBulkWidth = 96;
  const int64_t bulk = std::min(kBulkWidth, model.config().context / 3);
  if (bulk >= 2 * model.prefill_tokens()) methods.bulk_width = bulk;
  // Unlike the NPU, the host takes longer for a wider step, so a short draft gets a narrower method.
  constexpr int64_t kShortDraft = 8;
  if (verifies_drafts && model.prefill_tokens() > kShortDraft) methods.widths.push_back(kShortDraft);
  if (has_images) {
    methods.images = tasks::encoder_on_host(
        place == "float" ? model.float_vision_encoder() : api::read_quantized_vision_encoder(model.bundle()->folder));
  }
  return host_decoder(model.config(), place == "float" ? model.floats() : model.quantized(), methods);
}

std::string describe_place(const api::LanguageModel& model, const std::string& place) {
  if (model.device() != nullptr) return model.device()->place();
  if (!runs_on_emulator(model, place))
    return format("host engine ({} model)", place == "float" ? "float" : "quantized");
  return format("{}{}", qnn::kHostPlace,
                model.needs_twin(false) ? " (a twin of the .pte, without shared weights)" : "");
}

/// Returns null if the options name no draft model.
std::unique_ptr<api::LanguageModel> open_draft(const LlmRunOptions& options) {
  if (options.draft.empty()) return nullptr;
  if (!llm::is_bundle(options.draft))
    fail("{}: is not a bundle of a decoder-only model, which {} needs; `hexcast llm build` makes one",
         options.draft.string(), spelled("draft"));
  LlmChoice choice = {.build = {.source = {.model = options.draft.string()}, .qnn = options.model.build.qnn}};
  return std::make_unique<api::LanguageModel>(choice, false);
}

/// What writes the answers.
struct Backend {
  generate::Writer write;
  generate::Conversation::Model facts;
};

Backend open_on_device(api::LanguageModel& model, api::LanguageModel* draft, const generate::Language& language,
                       const LlmRunOptions& options, uint64_t seed) {
  device::Device& device = *model.device();
  const QnnOptions& qnn = options.model.build.qnn;
  // The draft model must suit the device too.
  if (draft != nullptr) const api::DeviceDecoder checked(device, draft->pte(), language, qnn);
  const auto decoder = std::make_shared<api::DeviceDecoder>(device, model.pte(), language, qnn);
  const api::DeviceDecoder::Sampling sampling = {options.temperature, options.top_p, seed, options.speculate,
                                                 draft != nullptr ? draft->pte() : Path()};
  return {[=](const auto& prompt, const auto& generation) { return decoder->write(prompt, generation, sampling); },
          {decoder->capacity(), model.vocabulary(), !device.uses_executorch(), model.has_encoder()}};
}

Backend open_text_to_text(api::LanguageModel& model, const LlmRunOptions& options, uint64_t seed) {
  const std::string place = runs_on_emulator(model, options.place) ? "emulator" : options.place;
  const auto writer = std::make_shared<drivers::TextToText>(model.text_to_text(place));
  writer->model().after_each_call(check_interrupt);
  const auto sampler = std::make_shared<generate::Sampler>(options.temperature, options.top_p, seed);
  return {[=](const auto& prompt, const auto& generation) { return writer->write(prompt, *sampler, generation); },
          facts_of(*writer)};
}

Backend open_backend(api::LanguageModel& model, const generate::Language& language, const LlmRunOptions& options) {
  const uint64_t seed = options.seed.value_or(std::random_device()());
  if (model.has_encoder()) drivers::refuse_speculation_with_encoder(is_speculating(options));
  if (is_speculating(options) && model.bundle())
    generate::require_prefill_method(model.bundle()->methods.prefill_tokens > 1);
  const std::unique_ptr<api::LanguageModel> draft = open_draft(options);
  if (draft) generate::check_draft_tokenizer(language.tokenizer, draft->language().tokenizer);
  if (model.device() != nullptr) return open_on_device(model, draft.get(), language, options, seed);
  if (model.has_encoder()) return open_text_to_text(model, options, seed);

  std::optional<generate::Decoder> draft_decoder;
  // A draft needs no float precision, so its bundle need not find its checkpoint.
  if (draft)
    draft_decoder = open_decoder(*draft, runs_on_emulator(model, options.place) ? "emulator" : "host", false, false);
  const auto generator = std::make_shared<generate::Generator>(generate::Generator::with_drafts(
      open_decoder(model, options.place, is_speculating(options), !options.images.empty()), options.speculate,
      std::move(draft_decoder)));
  const auto sampler = std::make_shared<generate::Sampler>(options.temperature, options.top_p, seed);
  return {[=](const auto& prompt, const auto& generation) { return generator->write(prompt, *sampler, generation); },
          {generator->decoder().capacity(), model.vocabulary()}};
}

std::vector<generate::Image> prepare_images(const std::vector<Tensor>& photos, const generate::Language& language) {
  if (!photos.empty() && !language.images)
    throw UsageError(format("hexcast takes no images for this model; leave {} out", spelled("image")));
  std::vector<generate::Image> images;
  for (const Tensor& photo : photos) images.push_back(language.images->prepare(photo, std::ssize(images)));
  return images;
}

/// Answers the user's messages, streams the text, and saves the logits.
class Replier {
 public:
  Replier(const LlmRunOptions& options, const generate::Language& language, std::vector<generate::Image> images,
          Backend backend)
      : options_(options),
        images_(std::move(images)),
        writer_(std::move(backend.write)),
        conversation_(language, backend.facts, options.system_prompt) {}

  LlmAnswer reply_to(const std::string& prompt) {
    generate::Conversation::Turn turn = {.most_tokens = options_.most_tokens,
                                         .ignores_stop_tokens = options_.ignore_eos};
    turn.images = std::exchange(images_, {});
    turn.on_text = [this](generate::Token, const std::string& text) { show(text); };
    if (!options_.logits_file.empty()) turn.on_logits = [this](const Tensor& row) { keep(row); };
    const generate::Answer answer = conversation_.reply_to(prompt, writer_, turn);
    if (turn.on_logits)
      formats::write_torch_tensor(options_.logits_file, Tensor::of({rows_, std::ssize(logits_) / rows_}, logits_));
    show("\n");
    return {answer.text,    answer.prompt_tokens, answer.tokens,      answer.is_cut,
            answer.timings, answer.steps,         answer.draft_steps, answer.evicted_tokens};
  }

 private:
  void show(const std::string& text) const {
    if (options_.on_text && !text.empty()) options_.on_text(text);
  }

  void keep(const Tensor& row) {
    logits_.insert(logits_.end(), row.values<float>().begin(), row.values<float>().end());
    ++rows_;
  }

  const LlmRunOptions& options_;
  std::vector<generate::Image> images_;
  generate::Writer writer_;
  generate::Conversation conversation_;
  std::vector<float> logits_;
  int64_t rows_ = 0;
};

}  // namespace

LlmRunResult llm_run(const LlmRunOptions& options) {
  check(options);
  Tensors photos;
  for (const Path file : options.images) photos.push_back(api::read_photo(file));
  api::LanguageModel model(options.model, options.place != "float");
  LlmRunResult result = {model.built(), describe_place(model, options.place), {}};
  const double load_start = generate::now_ms();
  generate::Language language = model.language();
  if (options.is_raw) language.chat_template.clear();
  const std::vector<generate::Image> images = prepare_images(photos, language);
  Replier replier(options, language, images, open_backend(model, language, options));
  result.ran_on_device = model.device() != nullptr && !model.device()->is_emulated();
  const double load_end = generate::now_ms();

  const auto reply_to = [&](const std::string& prompt) {
    generate::Timings& timings = result.answers.emplace_back(replier.reply_to(prompt)).timings;
    // A device reports its own time for loading.
    if (model.device() != nullptr) return;
    timings.load_start_ms = load_start;
    timings.load_end_ms = load_end;
  };
  std::ranges::for_each(options.prompts, reply_to);
  while (const std::optional<std::string> prompt = options.next_prompt ? options.next_prompt() : std::nullopt)
    reply_to(*prompt);
  return result;
}

}  // namespace hexcast
