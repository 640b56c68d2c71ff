#include <random>

#include "hexcast/api/device_decoder.h"
#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/generate/answer.h"

namespace hexcast {
namespace {

void check(const LlmRunOptions& options) {
  const std::string& place = options.place;
  if (!place.empty() && place != "host" && place != "emulator" && place != "float")
    throw UsageError(format("{} takes host, emulator or float, but got {}", spelled("on"), place));
  if (!place.empty() && options.model.device.is_given())
    throw UsageError(format("give {} or {}, not both", spelled("on"), spelled("device")));
  if (!(options.temperature >= 0) || !(options.top_p > 0 && options.top_p <= 1) || options.most_tokens < 0)
    throw UsageError(format("{} and {} must be 0 or more, and {} above 0 and at most 1", spelled("temperature"),
                            spelled("seq_len"), spelled("top_p")));
}

generate::Decoder open_decoder(api::LanguageModel& model, const std::string& place, std::string& ran_on) {
  if (place == "emulator" || (place.empty() && !model.bundle())) {
    ran_on = model.needs_twin(false) ? "emulator (a twin of the .pte, without shared weights)" : "emulator";
    return model.compiled(false);
  }
  if (place == "host" && !model.bundle())
    fail("{}: runs only on the emulator, as it has no bundle", model.pte().string());
  ran_on = format("host engine ({} model)", place == "float" ? "float" : "quantized");
  // Each step reads all weights and the whole cache, so a long prompt is faster in wider ones than the NPU's.
  constexpr int64_t kWideStep = 96;
  const int64_t wide = std::min(kWideStep, model.config().context / 3);
  return host_decoder(model.config(), place == "float" ? model.floats() : model.quantized(),
                      {model.prefill_tokens(), 1}, wide >= 2 * model.prefill_tokens() ? wide : 0);
}

/// What writes the answers, and how many tokens it can hold.
struct Generator {
  generate::Writer write;
  int64_t capacity;
};

Generator open_generator(api::LanguageModel& model, const generate::Language& language, const LlmRunOptions& options,
                         std::string& ran_on) {
  const uint64_t seed = options.seed.value_or(std::random_device()());
  if (model.device() != nullptr) {
    ran_on = model.device()->place();
    const api::DeviceDecoder decoder(*model.device(), model.pte(), language, options.model.build.qnn);
    const auto write = [decoder, &options, next_seed = seed](const auto& prompt, const auto& generation) mutable {
      return decoder.write(prompt, generation, {options.temperature, options.top_p, next_seed++});
    };
    return {write, decoder.capacity()};
  }
  const auto decoder = std::make_shared<generate::Decoder>(open_decoder(model, options.place, ran_on));
  const auto sampler = std::make_shared<generate::Sampler>(options.temperature, options.top_p, seed);
  return {[=](const auto& prompt, const auto& generation) {
            return continue_prompt(*decoder, prompt, *sampler, generation);
          },
          decoder->capacity()};
}

class Conversation {
 public:
  Conversation(const LlmRunOptions& options, const generate::Language& language, Generator generator,
               int64_t vocabulary)
      : options_(options),
        language_(language),
        writer_(std::move(generator.write)),
        vocabulary_(vocabulary),
        limit_(options.most_tokens > 0 ? std::min(options.most_tokens, generator.capacity) : generator.capacity) {
    if (!options.system_prompt.empty()) messages_.push_back({"system", options.system_prompt});
  }

  LlmAnswer reply_to(const std::string& prompt) {
    generate::Messages messages = messages_;
    messages.push_back({"user", prompt});
    const generate::Tokens tokens = fit(messages);
    for (const generate::Token token : tokens) {
      if (token >= vocabulary_) {
        fail("the prompt has the token {}, but the model has only {}; its tokenizer declares more", token, vocabulary_);
      }
    }
    generate::GenerationOptions generation = {limit_};
    if (!options_.ignore_eos) generation.stop_tokens = language_.stop_tokens;
    if (!options_.logits_file.empty()) generation.on_logits = [this](const Tensor& row) { keep(row); };
    const generate::Answer answer =
        generate::answer(writer_, language_.tokenizer, tokens, generation, options_.on_text);
    if (generation.on_logits)
      formats::write_torch_tensor(options_.logits_file, Tensor::of({rows_, std::ssize(logits_) / rows_}, logits_));
    if (options_.on_text) options_.on_text("\n");
    messages_ = messages;
    messages_.push_back({"assistant", answer.text});
    return {answer.text, tokens, answer.tokens, answer.is_cut, answer.timings};
  }

 private:
  void keep(const Tensor& row) {
    logits_.insert(logits_.end(), row.values<float>().begin(), row.values<float>().end());
    ++rows_;
  }

  /// Drops the oldest turns until a quarter of the room is left for the answer.
  generate::Tokens fit(generate::Messages& messages) const {
    const ptrdiff_t first = options_.system_prompt.empty() ? 0 : 1;
    while (true) {
      generate::Tokens tokens = language_.encode(messages, true);
      if (std::ssize(tokens) <= limit_ * 3 / 4 || std::ssize(messages) == first + 1) return tokens;
      messages.erase(messages.begin() + first, messages.begin() + first + 2);
      warn("the context is full, so the model forgets the oldest turns");
    }
  }

  const LlmRunOptions& options_;
  const generate::Language& language_;
  generate::Writer writer_;
  int64_t vocabulary_;
  int64_t limit_;
  generate::Messages messages_;
  std::vector<float> logits_;
  int64_t rows_ = 0;
};

}  // namespace

LlmRunResult llm_run(const LlmRunOptions& options) {
  check(options);
  api::LanguageModel model(options.model, options.place != "float");
  LlmRunResult result = {model.built(), {}, {}};
  const double load_start = generate::now_ms();
  generate::Language language = model.language();
  if (options.is_raw) language.chat_template.clear();
  Conversation conversation(options, language, open_generator(model, language, options, result.ran_on),
                            model.vocabulary());
  result.ran_on_device = model.device() != nullptr && !model.device()->is_emulated();
  const double load_end = generate::now_ms();

  const auto reply_to = [&](const std::string& prompt) {
    generate::Timings& timings = result.answers.emplace_back(conversation.reply_to(prompt)).timings;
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
