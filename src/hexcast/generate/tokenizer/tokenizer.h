#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <set>

#include "hexcast/base/file.h"
#include "hexcast/generate/tokenizer/bpe.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::generate {

/// Text to tokens and back, with the steps of Hugging Face's tokenizers.
struct Tokenizer {
  /// One that is found in the text before all else, such as <|im_end|>.
  struct Added {
    std::string text;
    Token token;
    /// Whether it is looked for after the normalizers, and whether it swallows the spaces beside it.
    bool is_normalized = false;
    bool strips_left = false;
    bool strips_right = false;
    /// Whether it counts only where it is no part of a longer word.
    bool is_single_word = false;
  };

  using Normalizer = std::function<std::string(const std::string& text)>;
  using Splitter = std::function<std::vector<std::string>(const std::string& text, bool starts_the_text)>;

  std::vector<Added> added;
  /// Whether special tokens in a text are spelled out, as any other words are.
  bool splits_special_tokens = false;
  std::vector<Normalizer> normalizers;
  std::vector<Splitter> splitters;
  Bpe bpe;
  /// What the tokenizer puts around a text by itself.
  Tokens before;
  Tokens after;

  /// By token. A token may hold part of a character.
  std::vector<std::string> bytes;
  /// Those that are no part of an answer's text.
  std::set<Token> special;
  /// SentencePiece puts a space before a text, which decoding takes off again.
  bool strips_first_space = false;

  /// Without `before` and `after`. Fails unless the text is UTF-8.
  Tokens encode(std::string_view text) const;
  Tokens encode_whole(std::string_view text) const;
  std::optional<Token> find_added(std::string_view text) const;
};

/// Hugging Face's tokenizer.json by itself. tokenizer/settings.h reads it with the files around it.
Tokenizer tokenizer_of(const nlohmann::json& stages);
Tokenizer parse_tokenizer_json(std::string_view text);
/// Llama 3's tokenizer.model.
Tokenizer parse_ranked_tokens(std::string_view text);

/// Splits at a pattern. `behaviour` is Hugging Face's name for what becomes of the matches.
Tokenizer::Splitter split_at(const Pattern& pattern, const std::string& behaviour, bool invert = false);

/// An answer's text, as its tokens arrive.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// Whole characters only.
  std::string add(Token token);
  std::string finish() { return characters_.finish(); }

 private:
  const Tokenizer& tokenizer_;
  Utf8Stream characters_;
  bool has_started_ = false;
};

}  // namespace hexcast::generate
