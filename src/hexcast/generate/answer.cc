#include "hexcast/generate/answer.h"

namespace hexcast::generate {

Answer answer(const Writer& writer, const Tokenizer& tokenizer, const Tokens& prompt, GenerationOptions generation,
              const std::function<void(const std::string&)>& on_text) {
  std::string text;
  const auto emit = [&](const std::string& piece) {
    text += piece;
    if (on_text && !piece.empty()) on_text(piece);
  };
  TextStream stream(tokenizer);
  generation.on_token = [&](Token token) {
    if (!generation.stop_tokens.contains(token)) emit(stream.add(token));
  };
  const Continuation continuation = writer(prompt, generation);
  emit(stream.finish());
  return {continuation, text};
}

}  // namespace hexcast::generate
