#include "hexcast/generate/tokenizer/unigram.h"

#include <algorithm>
#include <limits>

#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::generate {

void Unigram::add(const std::string& piece, double score) {
  vocabulary_[piece] = static_cast<Token>(scores_.size());
  lowest_score_ = scores_.empty() ? score : std::min(lowest_score_, score);
  longest_piece_ = std::max(longest_piece_, piece.size());
  scores_.push_back(score);
}

void Unigram::encode(const std::string& word, Tokens& tokens) const {
  // SentencePiece scores an unknown character so much below the rarest piece.
  constexpr double kUnknownPenalty = 10;
  /// The best way to cut the characters before some position: its score, and its last piece.
  struct Cut {
    double score = -std::numeric_limits<double>::infinity();
    size_t first = 0;
    Token token = 0;
  };
  const std::vector<size_t> borders = character_borders(word);
  std::vector<Cut> best(borders.size());
  best[0].score = 0;
  for (size_t first = 0; first + 1 < borders.size(); ++first) {
    const auto offer = [&](size_t end, Token token, double score) {
      if (best[first].score + score > best[end].score) best[end] = {best[first].score + score, first, token};
    };
    bool is_known = false;
    for (size_t end = first + 1; end < borders.size() && borders[end] - borders[first] <= longest_piece_; ++end) {
      const auto found = vocabulary_.find(word.substr(borders[first], borders[end] - borders[first]));
      if (found == vocabulary_.end()) continue;
      offer(end, found->second, scores_[found->second]);
      is_known = is_known || end == first + 1;
    }
    if (!is_known) offer(first + 1, unknown_, lowest_score_ - kUnknownPenalty);
  }
  Tokens backwards;
  for (size_t end = borders.size() - 1; end > 0; end = best[end].first) {
    const bool repeats_unknown = best[end].token == unknown_ && !backwards.empty() && backwards.back() == unknown_;
    if (!repeats_unknown) backwards.push_back(best[end].token);
  }
  tokens.insert(tokens.end(), backwards.rbegin(), backwards.rend());
}

}  // namespace hexcast::generate
