#pragma once

#include "hexcast/generate/chat.h"
#include "hexcast/generate/continuation.h"

namespace hexcast::generate {

/// Continues a prompt, in this process or on a device.
using Writer = std::function<Continuation(const Prompt& prompt, const GenerationOptions& generation)>;

/// Receives each token but a stop token, with the whole characters that it completes. That text may be empty. If the
/// answer ends within a character, a last call has the token -1.
using TextCallback = std::function<void(Token token, const std::string& text)>;

struct Answer : Continuation {
  Tokens prompt_tokens;
  std::string text;
};

Answer answer(const Writer& writer, const Tokenizer& tokenizer, const Prompt& prompt, GenerationOptions generation,
              const TextCallback& on_text);

}  // namespace hexcast::generate
