#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <variant>

#include "hexcast/base/file.h"
#include "hexcast/generate/tokenizer/unicode.h"
#include "hexcast/generate/tokenizer/unigram.h"
#include "hexcast/generate/tokenizer/wordpiece.h"

namespace hexcast::generate {

/// Text to tokens and back, with the steps of Hugging Face's tokenizers.
struct Tokenizer {
  /// An added token, such as <|im_end|>, which is matched in the text before pre-tokenization.
  struct Added {
    std::string text;
    Token token;
    /// Whether the token is matched after normalization, and whether it strips the spaces on its left or right.
    bool is_normalized = false;
    bool strips_left = false;
    bool strips_right = false;
    /// Whether the token matches only as a whole word.
    bool is_single_word = false;
  };

  /// One part of a pair: a special token, or else the first or the second text.
  struct PairPart {
    std::optional<Token> token;
    bool is_second_text = false;
    int32_t type_id = 0;
  };

  using Normalizer = std::function<std::string(const std::string& text)>;
  using Splitter = std::function<std::vector<std::string>(const std::string& text, bool starts_the_text)>;

  std::vector<Added> added;
  /// Whether special tokens in a text are tokenized as ordinary text.
  bool splits_special_tokens = false;
  std::vector<Normalizer> normalizers;
  std::vector<Splitter> splitters;
  std::variant<Bpe, WordPiece, Unigram> model;
  /// The tokens that the post-processor puts around a text, such as BOS.
  Tokens before;
  Tokens after;
  /// How the post-processor joins two texts, as for a reranker. It is empty if the file does not say.
  std::vector<PairPart> pair;

  /// The bytes of each token. A token may hold part of a character.
  std::vector<std::string> bytes;
  /// The special tokens, which are left out of an answer's text.
  std::set<Token> special;
  /// SentencePiece puts a space before a text, which decoding takes off again.
  bool strips_first_space = false;

  /// Encodes the text without adding `before` and `after`. Fails unless the text is UTF-8.
  Tokens encode(std::string_view text) const;
  Tokens encode_whole(std::string_view text) const;
  std::optional<Token> find_added(std::string_view text) const;
};

/// Reads Hugging Face's tokenizer.json alone. tokenizer/settings.h also applies the settings files beside it.
Tokenizer tokenizer_of(const nlohmann::json& stages);
/// Returns "BPE", "WordPiece" or "Unigram", also for the model of an older tokenizer.json, which does not state it.
std::string model_type_of(const nlohmann::json& model);
Tokenizer parse_tokenizer_json(std::string_view text);
/// Parses Llama 3's tokenizer.model.
Tokenizer parse_ranked_tokens(std::string_view text);

/// Splits at a pattern. `behaviour` is Hugging Face's name for what becomes of the matches.
Tokenizer::Splitter split_at(const Pattern& pattern, const std::string& behaviour, bool invert = false);

/// An answer's text, as its tokens arrive.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer);

  /// Returns the new text, in whole characters only. It is valid until the next call.
  const std::string& add(Token token);
  /// `add` returns at most so many bytes, and allocates nothing.
  size_t longest_piece() const { return piece_.capacity(); }
  std::string finish() { return characters_.finish(); }

 private:
  const Tokenizer& tokenizer_;
  Utf8Stream characters_;
  std::string piece_;
  bool has_started_ = false;
};

}  // namespace hexcast::generate
