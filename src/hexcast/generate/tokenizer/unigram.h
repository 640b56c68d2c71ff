#pragma once

#include "hexcast/generate/tokenizer/bpe.h"

namespace hexcast::generate {

/// SentencePiece's Unigram model: a word is cut into the pieces whose log probabilities have the highest sum.
class Unigram {
 public:
  explicit Unigram(Token unknown) : unknown_(unknown) {}

  /// The pieces get their tokens in the order in which they are added.
  void add(const std::string& piece, double score);
  void encode(const std::string& word, Tokens& tokens) const;

 private:
  std::unordered_map<std::string, Token> vocabulary_;
  std::vector<double> scores_;
  double lowest_score_ = 0;
  size_t longest_piece_ = 0;
  Token unknown_;
};

}  // namespace hexcast::generate
