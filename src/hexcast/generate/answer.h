#pragma once

#include "hexcast/generate/chat.h"
#include "hexcast/generate/continuation.h"

namespace hexcast::generate {

/// Continues a prompt, on the host or on a device.
using Writer = std::function<Continuation(const Tokens& prompt, const GenerationOptions& generation)>;

struct Answer : Continuation {
  std::string text;
};

/// `on_text` gets the text as it grows, in whole characters.
Answer answer(const Writer& writer, const Tokenizer& tokenizer, const Tokens& prompt, GenerationOptions generation,
              const std::function<void(const std::string&)>& on_text);

}  // namespace hexcast::generate
