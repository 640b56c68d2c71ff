#pragma once

#include "hexcast/generate/chat.h"

namespace hexcast::api {

/// A tokenizer for ExecuTorch's qnn_llama_runner, in which each token's text is its id. That runner takes token ids but
/// writes only text, and its tokenizer refuses some real files and drops spaces with others.
class IdTokenizer {
 public:
  IdTokenizer(const generate::Language& language, int64_t vocabulary, bool has_second_mask);

  /// By this name the runner chooses its stop token, and whether it passes a second mask.
  std::string family() const { return has_second_mask_ ? "gemma3" : "llama3"; }
  /// The content of tokenizer.json.
  std::string file_text() const;
  generate::Tokens tokens_of(std::string_view text) const;

 private:
  int64_t vocabulary_;
  bool has_second_mask_;
  /// The two tokens at which the runner stops, by the names that it looks for.
  std::map<std::string, generate::Token> stop_tokens_;
};

}  // namespace hexcast::api
