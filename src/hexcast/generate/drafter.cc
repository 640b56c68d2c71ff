#include "hexcast/generate/drafter.h"

namespace hexcast::generate {
namespace {

/// An earlier place where the text's last `length` tokens stand too. `end` is the position that follows them.
struct Match {
  int64_t end = 0;
  int64_t length = 0;
};

/// Returns the longest match, and the latest of equally long ones.
Match find_match(std::span<const Token> text) {
  constexpr int64_t kLongest = 16;
  constexpr int64_t kFarthest = 1 << 15;
  const int64_t size = std::ssize(text);
  Match best;
  for (int64_t end = size - 1; end > std::max<int64_t>(size - kFarthest, 0) && best.length < kLongest; --end) {
    int64_t length = 0;
    while (length < std::min(end, kLongest) && text[end - 1 - length] == text[size - 1 - length]) ++length;
    if (length > best.length) best = {end, length};
  }
  return best;
}

/// Appends what followed the match. A match near the text's end goes on into the guesses, and so repeats itself.
void copy_after(Match match, std::span<const Token> text, int64_t most, Tokens& step) {
  for (int64_t position = match.end; std::ssize(step) < most; ++position)
    step.push_back(position < std::ssize(text) ? text[position] : step[position - std::ssize(text) + 1]);
}

}  // namespace

Drafter::Drafter(bool uses_ngrams, std::optional<Decoder> model) : uses_ngrams_(uses_ngrams) {
  if (model) model_.emplace(std::move(*model));
}

/// A larger model may have more tokens than its tokenizer, and so than the draft model.
bool Drafter::is_readable(std::span<const Token> tokens) {
  return model_ && std::ranges::max(tokens) < model_->decoder().vocabulary();
}

void Drafter::begin(const Prompt& prompt, int64_t most_new_tokens) {
  text_.clear();
  text_.reserve(prompt.tokens.size() + std::min(most_new_tokens, kMostReservedTokens));
  sink_tokens_ = prompt.sink_tokens;
  model_steps_ = 0;
  if (!is_readable(prompt.tokens)) return;
  model_->assign(prompt.tokens, sink_tokens_, 0);
  model_->reserve_more(most_new_tokens);
  model_->decoder().prepare_step(false);
}

void Drafter::extend(const Tokens& text, int64_t most, Tokens& step) {
  // The text only grows during an answer.
  text_.insert(text_.end(), text.begin() + std::ssize(text_), text.end());
  text_.push_back(step[0]);
  model_guessed_ = 0;

  constexpr int64_t kTrustedLength = 3;
  constexpr int64_t kShortStep = 8;
  const Match match = uses_ngrams_ ? find_match(text_) : Match();
  if (match.length >= kTrustedLength) {
    copy_after(match, text_, most, step);
  } else if (is_readable(text_)) {
    ask_model(most, step);
  } else if (match.length > 0) {
    copy_after(match, text_, std::min(most, kShortStep), step);
  }
}

void Drafter::ask_model(int64_t most, Tokens& step) {
  model_guessed_ = std::min(model_length_, most - 1);
  if (model_guessed_ == 0) return;
  step.push_back(likeliest_.draw(model_->assign(text_, sink_tokens_, 0)));
  model_steps_ += std::min<int64_t>(model_->fed_count(), 2);
  for (; std::ssize(step) <= model_guessed_; ++model_steps_) {
    model_->make_room();
    step.push_back(likeliest_.draw(model_->append(std::span(step).last(1))));
  }
}

void Drafter::learn(int64_t accepted) {
  constexpr int64_t kShortest = 2;
  constexpr int64_t kLongest = 15;
  if (model_guessed_ > 0)
    model_length_ = std::clamp(model_length_ + (accepted == model_guessed_ ? 2 : -1), kShortest, kLongest);
}

}  // namespace hexcast::generate
