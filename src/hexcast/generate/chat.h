#pragma once

#include <map>

#include "hexcast/generate/image_settings.h"
#include "hexcast/generate/tokenizer/tokenizer.h"

namespace hexcast::generate {

struct Message {
  std::string role;
  std::string content;
  /// They come before the text.
  std::vector<Image> images = {};
};

using Messages = std::vector<Message>;

std::vector<Image> images_in(const Messages& messages);

/// How a model's conversations become tokens, and where its answers end.
struct Language {
  Path tokenizer_file;
  /// The folder of the tokenizer's tokenizer_config.json, and then that of an adapter that amends it.
  std::vector<Path> settings_folders;
  Tokenizer tokenizer;
  /// What the template calls bos_token, eos_token and so on.
  std::map<std::string, std::string> named_tokens = {};
  /// The chat template, in Jinja. A base model has none.
  std::string chat_template = {};
  /// The BOS and EOS tokens, from the tokenizer or else from the model's configuration. A model may lack either.
  std::optional<Token> bos = std::nullopt;
  std::optional<Token> eos = std::nullopt;
  std::set<Token> stop_tokens = {};
  /// Only a model that takes images has these.
  std::optional<ImageSettings> images = std::nullopt;

  /// What `language_files` calls the tokenizer's file.
  std::string tokenizer_name() const {
    return tokenizer_file.extension() == ".json" ? "tokenizer.json" : "tokenizer.model";
  }

  /// With `opens_answer`, the text ends where the assistant's turn begins. Without a template, the contents are joined.
  Tokens encode(const Messages& messages, bool opens_answer) const;
  /// Like `encode`, for an object with "messages", which may hold tool calls, and optional "tools" and "documents".
  Tokens encode_chat(const Json& chat, bool opens_answer) const;
};

/// Reads a tokenizer's file, and Hugging Face's files beside it and in the model's folder. An adapter's tokenizer
/// settings, chat template and generation_config.json each take the place of the model's.
Language read_language(const Path& tokenizer_file, const Path& model_folder = {}, const Path& adapter_folder = {});

/// Returns the names and contents of files from which `read_language` would read the same Language.
std::map<std::string, std::string> language_files(const Language& language);

}  // namespace hexcast::generate
