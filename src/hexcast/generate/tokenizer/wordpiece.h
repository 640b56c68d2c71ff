#pragma once

#include "hexcast/generate/tokenizer/bpe.h"

namespace hexcast::generate {

/// BERT's WordPiece: a word is cut greedily into its longest known pieces, or else it is unknown as a whole.
struct WordPiece {
  std::unordered_map<std::string, Token> vocabulary;
  /// Each piece but a word's first has this before it.
  std::string prefix;
  Token unknown = 0;
  /// A longer word is unknown.
  size_t most_characters = 0;

  void encode(const std::string& word, Tokens& tokens) const;
};

}  // namespace hexcast::generate
