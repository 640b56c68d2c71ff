#include "hexcast/generate/answer.h"

namespace hexcast::generate {

Answer answer(const Writer& writer, const Tokenizer& tokenizer, const Prompt& prompt, GenerationOptions generation,
              const TextCallback& on_text) {
  TextStream stream(tokenizer);
  // This memory is hardly ever touched, and spares the loop its allocations.
  constexpr int64_t kMostReserved = 1 << 24;
  const int64_t most_tokens = std::clamp<int64_t>(generation.most_new_tokens, 0, kMostReserved);
  std::string text;
  text.reserve(std::min<size_t>(most_tokens * stream.longest_piece(), kMostReserved));
  generation.on_token = [&](Token token) {
    if (generation.stop_tokens.contains(token)) return;
    const std::string& piece = stream.add(token);
    text += piece;
    if (on_text) on_text(token, piece);
  };
  const Continuation continuation = writer(prompt, generation);
  const std::string rest = stream.finish();
  if (on_text && !rest.empty()) on_text(-1, rest);
  return {continuation, prompt.tokens, text + rest};
}

}  // namespace hexcast::generate
