#include <cmath>
#include <random>

#include "hexcast/c_api/boundary.h"
#include "hexcast/drivers/text_generator.h"
#include "hexcast/platforms/local_npu.h"

namespace hexcast::c_api {
namespace {

generate::Language language_of(const Path& bundle) {
  std::error_code ignored;
  if (!is_regular_file(bundle / "model.pte", ignored))
    fail("{}: is not a bundle, as it has no model.pte; `hexcast llm build` makes one", bundle.string());
  // Without these files, the model would silently get another prompt, or never stop.
  for (const char* name : {"tokenizer_config.json", "generation_config.json", "chat_template.jinja"})
    map_file(bundle / name);
  const bool has_ranks = exists(bundle / "tokenizer.model", ignored) && !exists(bundle / "tokenizer.json", ignored);
  return generate::read_language(bundle / (has_ranks ? "tokenizer.model" : "tokenizer.json"));
}

generate::Sampler sampler_for(const hexcast_chat_options& options) {
  if (!(options.temperature >= 0 && std::isfinite(options.temperature) && options.top_p > 0 && options.top_p <= 1))
    throw UsageError("the temperature must be 0 or more, and top_p above 0 and at most 1");
  return {options.temperature, options.top_p,
          options.seed >= 0 ? static_cast<uint64_t>(options.seed) : std::random_device()()};
}

}  // namespace
}  // namespace hexcast::c_api

using namespace hexcast;
using namespace hexcast::c_api;

struct hexcast_chat : Handle {
 public:
  using Handle::Handle;

  void load(const Path& bundle, const hexcast_chat_options& options) {
    sampler_ = sampler_for(options);
    ignores_stop_tokens_ = options.ignore_eos != 0;
    language_ = language_of(bundle);
    if (options.raw != 0) language_.chat_template.clear();
    if (options.draft_bundle != nullptr)
      generate::check_draft_tokenizer(language_.tokenizer, language_of(options.draft_bundle).tokenizer);
    std::function<generate::Decoder()> open_draft;
    if (options.draft_bundle != nullptr) {
      open_draft = [&] {
        return open_file(options.draft_bundle, [](const auto& programs, const auto& platform) {
          return generate::open_compiled(programs, platform);
        });
      };
    }
    generator_.emplace(open_file(bundle, [&](const auto& programs, const auto& platform) {
      return drivers::TextGenerator::of_programs(programs, platform, options.speculate != 0, open_draft);
    }));
    // Once there are tokens, the generation loop ends the answer itself, and so keeps them.
    generator_->after_each_step([this] {
      if (is_cancelled_ && !has_tokens_) throw Interrupted();
    });
    reset(options.system_prompt);
  }

  void reset(const char* system_prompt) {
    const std::string text = system_prompt != nullptr ? checked_text(system_prompt, "system_prompt") : "";
    const generate::Conversation fresh(language_, generator_->facts(), text);
    // This fails now if the chat template is damaged, or has no system role.
    fresh.encode_alone("Hello");
    conversation_ = fresh;
    images_.clear();
  }

  void attach_image(const uint8_t* rgb, int64_t width, int64_t height) {
    require_pointer(rgb, "rgb");
    if (!language_.images) throw UsageError("the model takes no images");
    constexpr int64_t kLargestSide = 16384;
    if (std::min(width, height) < 1 || std::max(width, height) > kLargestSide)
      throw UsageError(format("an image's width and height must be from 1 to {}", kLargestSide));
    const Tensor pixels(DType::U8, {height, width, 3}, Bytes::borrow(rgb, height * width * 3));
    images_.push_back(language_.images->prepare(pixels, image_count_++));
  }

  std::vector<generate::Image> take_images() { return std::exchange(images_, {}); }

  void add(const std::string& role, std::string text) {
    if (role != "user" && role != "assistant")
      throw UsageError(format("the role must be user or assistant, but is {}", role));
    conversation_->add({role, std::move(text), take_images()});
  }

  /// Throws Interrupted after it has filled `result`, if the answer was cancelled.
  void send(const std::string& message, std::vector<generate::Image> images, int64_t max_tokens,
            hexcast_token_callback on_token, void* user, hexcast_answer& result) {
    if (max_tokens < 0) throw UsageError("`max_tokens` must be 0 or more");
    is_cancelled_ = false;
    has_tokens_ = false;
    generate::Conversation::Turn turn = {.most_new_tokens = max_tokens, .ignores_stop_tokens = ignores_stop_tokens_};
    turn.on_text = [&](generate::Token token, const std::string& text) {
      has_tokens_ = true;
      if (on_token != nullptr && on_token(token, text.c_str(), text.size(), user) != 0) cancel();
    };
    turn.is_cancelled = [this] { return is_cancelled_.load(); };
    turn.images = std::move(images);
    const auto write = [this](const generate::Prompt& prompt, const generate::GenerationOptions& generation) {
      const Vote vote(npus_.front(), mode_or(npus_.front().own_mode()));
      return generator_->write(prompt, *sampler_, generation);
    };
    answer_ = conversation_->reply_to(message, write, turn);

    const generate::Timings& timings = answer_.timings;
    result = {sizeof result,
              answer_.text.c_str(),
              answer_.text.size(),
              std::ssize(answer_.tokens),
              answer_.steps,
              timings.prompt_tokens,
              answer_.evicted_tokens,
              answer_.is_cut ? 1 : 0,
              timings.prompt_end_ms - timings.start_ms,
              timings.end_ms - timings.prompt_end_ms};
    if (answer_.is_cancelled) throw Interrupted();
  }

  void cancel() { is_cancelled_ = true; }

 private:
  template <class Open>
  std::invoke_result_t<Open, generate::Programs, runtime::Platform> open_file(const Path& bundle, const Open& open) {
    const Path file = bundle / "model.pte";
    const generate::Programs programs = generate::read_programs(file);
    return with_context(file.string(), [&] {
      return open(programs, npus_.emplace_back(programs.decoder, platforms::LocalNpu::Options{libraries()}).platform());
    });
  }

  std::optional<generate::Sampler> sampler_;
  bool ignores_stop_tokens_ = false;
  generate::Language language_;
  std::vector<platforms::LocalNpu> npus_;
  std::optional<drivers::TextGenerator> generator_;
  std::optional<generate::Conversation> conversation_;
  /// The images for the next message. Their count goes on after a reset, as the KV cache may still hold earlier ones.
  std::vector<generate::Image> images_;
  int64_t image_count_ = 0;
  generate::Answer answer_;
  std::atomic<bool> is_cancelled_ = false;
  bool has_tokens_ = false;
};

hexcast_status hexcast_chat_open(const char* bundle, const hexcast_options* options,
                                 const hexcast_chat_options* chat_options, hexcast_chat** chat) {
  return create(chat, "chat", options, [&](hexcast_chat& created) {
    require_pointer(bundle, "bundle");
    created.load(
        bundle, read_struct(chat_options, hexcast_chat_options HEXCAST_CHAT_OPTIONS_INIT, "HEXCAST_CHAT_OPTIONS_INIT"));
  });
}

void hexcast_chat_free(hexcast_chat* chat) { delete chat; }

hexcast_status hexcast_chat_send(hexcast_chat* chat, const char* message, int64_t max_tokens,
                                 hexcast_token_callback on_token, void* user, hexcast_answer* answer) {
  return call_on(chat, [&] {
    std::vector<generate::Image> images = chat->take_images();
    hexcast_answer empty = HEXCAST_ANSWER_INIT;
    read_struct(answer, empty, "HEXCAST_ANSWER_INIT");
    empty.text = "";
    if (answer != nullptr) *answer = empty;
    chat->send(checked_text(message, "message"), std::move(images), max_tokens, on_token, user,
               answer != nullptr ? *answer : empty);
  });
}

hexcast_status hexcast_chat_attach_image(hexcast_chat* chat, const uint8_t* rgb, int64_t width, int64_t height) {
  return call_on(chat, [&] { chat->attach_image(rgb, width, height); });
}

void hexcast_chat_cancel(hexcast_chat* chat) {
  if (chat != nullptr) chat->cancel();
}

hexcast_status hexcast_chat_add(hexcast_chat* chat, const char* role, const char* text) {
  return call_on(chat, [&] { chat->add(checked_text(role, "role"), checked_text(text, "text")); });
}

hexcast_status hexcast_chat_reset(hexcast_chat* chat, const char* system_prompt) {
  return call_on(chat, [&] { chat->reset(system_prompt); });
}
