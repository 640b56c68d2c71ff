#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace hexcast::generate {

using Token = int32_t;
using Tokens = std::vector<Token>;

/// Byte-pair encoding: a word starts as single symbols, and the pair of the lowest rank is merged until none is left.
struct Bpe {
  struct Merge {
    int32_t rank;
    Token result;
  };

  std::unordered_map<std::string, Token> vocabulary;
  /// The merge rules, keyed by `pair_of`.
  std::unordered_map<uint64_t, Merge> merges;
  /// Whether the initial symbols are bytes, and not characters.
  bool symbols_are_bytes = false;
  /// A word that is in the vocabulary is taken whole.
  bool prefers_whole_words = false;
  /// A character that is not in the vocabulary becomes tokens such as <0xE2>.
  bool falls_back_to_bytes = false;
  /// The unknown token. Without one, a symbol outside the vocabulary is dropped, as by Hugging Face.
  std::optional<Token> unknown;
  bool fuses_unknowns = false;

  static uint64_t pair_of(Token left, Token right) { return uint64_t{static_cast<uint32_t>(left)} << 32 | right; }
  std::optional<Token> find(const std::string& text) const;
  void encode(const std::string& word, Tokens& tokens) const;
};

}  // namespace hexcast::generate
