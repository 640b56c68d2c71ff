#pragma once

#include <map>

#include "hexcast/generate/tokenizer/tokenizer.h"

namespace hexcast::generate {

struct Message {
  std::string role;
  std::string content;
};

using Messages = std::vector<Message>;

/// How a model's conversations become tokens, and where its answers end.
struct Language {
  Path tokenizer_file;
  Tokenizer tokenizer;
  /// In Jinja. A base model has none.
  std::string chat_template = {};
  /// What the template calls bos_token, eos_token and so on.
  std::map<std::string, std::string> named_tokens = {};
  std::set<Token> stop_tokens = {};

  /// What `write_language` calls the tokenizer's file.
  std::string tokenizer_name() const {
    return tokenizer_file.extension() == ".json" ? "tokenizer.json" : "tokenizer.model";
  }

  /// With `opens_answer`, the text ends where the assistant's turn begins. Without a template, the contents are joined.
  Tokens encode(const Messages& messages, bool opens_answer) const;
};

/// From a tokenizer's file, and from Hugging Face's tokenizer_config.json, chat_template.jinja,
/// generation_config.json and config.json where they lie beside it.
Language read_language(const Path& tokenizer_file);

/// Writes those files, so that `read_language` gives the same again.
void write_language(const Language& language, const Path& folder);

}  // namespace hexcast::generate
