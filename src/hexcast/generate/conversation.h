#pragma once

#include "hexcast/generate/answer.h"

namespace hexcast::generate {

/// A chat with a language model, which may grow beyond the model's context.
class Conversation {
 public:
  struct Model {
    int64_t capacity;
    int64_t vocabulary;
    /// If the writer cannot evict tokens, the oldest turns are dropped from the prompt instead.
    bool can_evict = true;
    /// Such a model answers each message by itself, and its prompt takes no room from its answer.
    bool has_encoder = false;
  };

  struct Turn {
    /// The limit on the tokens of the system message, the user's message and the answer together. 0 is the context.
    int64_t most_tokens = 0;
    /// If this is not 0, it limits the answer instead.
    int64_t most_new_tokens = 0;
    bool ignores_stop_tokens = false;
    TextCallback on_text = nullptr;
    std::function<void(const Tensor&)> on_logits = nullptr;
    std::function<bool()> is_cancelled = nullptr;
    /// The images that come with the user's message.
    std::vector<Image> images = {};
  };

  /// The language must outlive the conversation. The system message may be empty.
  Conversation(const Language& language, Model model, const std::string& system_message);

  /// If this fails, the conversation stays as it was.
  Answer reply_to(const std::string& message, const Writer& writer, const Turn& turn);
  /// Adds a message without an answer, as from a saved chat.
  void add(Message message);
  /// Returns the prompt that a message would have as the first of the conversation.
  Tokens encode_alone(const std::string& message, const std::vector<Image>& images = {}) const;

 private:
  int64_t count_opening_tokens(const std::string& message) const;
  Tokens drop_old_turns(Messages& messages, int64_t limit) const;

  const Language* language_;
  Model model_;
  /// The system message, if there is one.
  Messages opening_;
  Messages messages_;
  int64_t evicted_tokens_ = 0;
};

/// Fails unless a prompt of so many tokens leaves room for an answer, in the context and within the limit.
void check_fit(int64_t prompt_tokens, int64_t most_tokens, int64_t capacity);

/// Fails unless each token that both models have stands for the same text.
void check_draft_tokenizer(const Tokenizer& own, const Tokenizer& draft);

}  // namespace hexcast::generate
