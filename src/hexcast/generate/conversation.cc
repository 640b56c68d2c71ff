#include "hexcast/generate/conversation.h"

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"

namespace hexcast::generate {
namespace {

constexpr const char* kForgets = "the context is full, so the model forgets the oldest turns";

}  // namespace

void check_fit(int64_t prompt_tokens, int64_t most_tokens, int64_t capacity) {
  const int64_t limit = std::min(most_tokens, capacity);
  if (prompt_tokens < limit) return;
  fail("the prompt has {} and does not fit, with an answer, into {}; shorten it, or {}",
       count_of(prompt_tokens, "token"), limit,
       limit < capacity ? "raise " + spelled("seq_len") : "build with a larger " + spelled("max_seq_len"));
}

void check_draft_tokenizer(const Tokenizer& own, const Tokenizer& draft) {
  const auto [own_token, draft_token] = std::ranges::mismatch(own.bytes, draft.bytes);
  if (own_token != own.bytes.end() && draft_token != draft.bytes.end())
    fail("the draft model has another tokenizer, which differs at the token {}; choose a model of the same family",
         own_token - own.bytes.begin());
}

Conversation::Conversation(const Language& language, Model model, const std::string& system_message)
    : language_(&language), model_(model) {
  if (!system_message.empty()) opening_.push_back({"system", system_message});
  messages_ = opening_;
}

void Conversation::add(Message message) {
  if (model_.has_encoder) throw UsageError("a model with an encoder answers each message by itself, and keeps no chat");
  // A message that cannot be encoded would make every later one fail.
  if (language_->images) encode_alone(message.content, message.images);
  messages_.push_back(std::move(message));
}

Tokens Conversation::encode_alone(const std::string& message, const std::vector<Image>& images) const {
  Messages messages = opening_;
  messages.push_back({"user", message, images});
  return language_->encode(messages, true);
}

/// Counts the tokens before the first user's message. A chat template may put a system message of its own there.
int64_t Conversation::count_opening_tokens(const std::string& message) const {
  const Tokens one = encode_alone("a" + message);
  const Tokens other = encode_alone("1" + message);
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

/// Drops turns until a quarter of the limit is left for the answer.
Tokens Conversation::drop_old_turns(Messages& messages, int64_t limit) const {
  while (true) {
    Tokens tokens = language_->encode(messages, true);
    if (std::ssize(tokens) <= limit * 3 / 4 || messages.size() <= opening_.size() + 2) return tokens;
    const auto oldest = messages.begin() + std::ssize(opening_);
    messages.erase(oldest, oldest + 2);
    warn(kForgets);
  }
}

Answer Conversation::reply_to(const std::string& message, const Writer& writer, const Turn& turn) {
  Messages messages = messages_;
  messages.push_back({"user", message, turn.images});
  int64_t limit = turn.most_tokens > 0 ? turn.most_tokens : model_.capacity;
  Prompt prompt;
  if (model_.has_encoder) {
    prompt.tokens = encode_alone(message);
    prompt.needed_tokens = std::ssize(prompt.tokens);
    if (turn.most_tokens == 0) limit += prompt.needed_tokens;
  } else if (model_.can_evict) {
    prompt = {language_->encode(messages, true), count_opening_tokens(message),
              std::ssize(encode_alone(message, turn.images)), images_in(messages)};
  } else {
    limit = std::min(limit, model_.capacity);
    prompt.tokens = drop_old_turns(messages, limit);
    prompt.needed_tokens = std::ssize(prompt.tokens);
  }
  if (prompt.tokens.empty()) fail("the prompt is empty");
  check_fit(prompt.needed_tokens, limit, model_.capacity);
  for (const Token token : prompt.tokens) {
    if (token >= model_.vocabulary && token < kFirstImageToken)
      fail("the prompt has the token {}, but the model has only {}; its tokenizer declares more", token,
           model_.vocabulary);
  }

  GenerationOptions generation = {
      .most_new_tokens = turn.most_new_tokens > 0 ? turn.most_new_tokens : limit - prompt.needed_tokens,
      .on_logits = turn.on_logits,
      .is_cancelled = turn.is_cancelled};
  if (!turn.ignores_stop_tokens) generation.stop_tokens = language_->stop_tokens;
  Answer result = answer(writer, language_->tokenizer, prompt, generation, turn.on_text);
  if (model_.has_encoder) return result;
  if (evicted_tokens_ == 0 && result.evicted_tokens > 0) warn(kForgets);
  evicted_tokens_ = result.evicted_tokens;
  for (Token& token : result.prompt_tokens) token = token < kFirstImageToken ? token : language_->images->placeholder;
  // The model keeps their embeddings, which are far smaller.
  for (Image& image : messages.back().images) image.pixel_values = {};
  messages_ = std::move(messages);
  // An answer may spell the placeholder, as in SVG, and the next prompt must not take that for an image.
  messages_.push_back(
      {"assistant", language_->images ? replaced(result.text, kImagePlaceholder, "< image>") : result.text});
  return result;
}

}  // namespace hexcast::generate
