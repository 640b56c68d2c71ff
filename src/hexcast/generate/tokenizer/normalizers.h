#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hexcast/base/bytes.h"

// The normalizers of Hugging Face's tokenizers that go beyond Unicode's forms.

namespace hexcast::generate {

/// Converts each character by itself, so a Σ at the end of a word becomes σ too.
std::string lowercased(std::string_view text);

struct BertNormalizer {
  /// Drops control characters, and turns all white space into spaces.
  bool cleans;
  /// Puts spaces around each Chinese character.
  bool separates_chinese;
  bool strips_accents;
  bool lowercases;

  std::string operator()(const std::string& text) const;
};

/// SentencePiece's precompiled_charsmap: a double-array trie of byte sequences, and then their replacements.
class CharsMap {
 public:
  explicit CharsMap(std::string_view content);

  std::string operator()(const std::string& text) const;

 private:
  /// Returns the replacement for the shortest start of the text that has one.
  std::optional<std::string_view> find(std::string_view text) const;

  Bytes trie_;
  Bytes replacements_;
};

}  // namespace hexcast::generate
