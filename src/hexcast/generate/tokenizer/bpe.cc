#include "hexcast/generate/tokenizer/bpe.h"

#include <queue>

#include "hexcast/base/text.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::generate {
namespace {

constexpr Token kMergedAway = -1;

Tokens symbols_of(const Bpe& bpe, std::string_view word) {
  Tokens symbols;
  bool was_unknown = false;
  while (!word.empty()) {
    const std::string symbol(word.substr(0, bpe.symbols_are_bytes ? 1 : std::max<size_t>(character_length(word), 1)));
    word.remove_prefix(symbol.size());
    Tokens spelling;
    if (const std::optional<Token> token = bpe.find(symbol)) {
      spelling = {*token};
    } else if (bpe.falls_back_to_bytes) {
      for (const char byte : symbol) {
        if (const auto each = bpe.find(format("<0x{:02X}>", static_cast<uint8_t>(byte)))) spelling.push_back(*each);
      }
      if (spelling.size() != symbol.size()) spelling.clear();
    }
    if (spelling.empty() && bpe.unknown && !(was_unknown && bpe.fuses_unknowns)) symbols.push_back(*bpe.unknown);
    was_unknown = spelling.empty();
    symbols.insert(symbols.end(), spelling.begin(), spelling.end());
  }
  return symbols;
}

}  // namespace

std::optional<Token> Bpe::find(const std::string& text) const {
  const auto found = vocabulary.find(text);
  return found != vocabulary.end() ? std::optional(found->second) : std::nullopt;
}

// Some tokenizers pass a whole document as one word, so the candidates wait in a heap.
void Bpe::encode(const std::string& word, Tokens& tokens) const {
  if (const std::optional<Token> whole = prefers_whole_words ? find(word) : std::nullopt) {
    tokens.push_back(*whole);
    return;
  }
  Tokens symbols = symbols_of(*this, word);
  const int64_t count = std::ssize(symbols);
  std::vector<int64_t> next(count);
  std::vector<int64_t> previous(count);
  const auto merge_at = [&](int64_t left) -> const Merge* {
    if (left < 0 || symbols[left] == kMergedAway || next[left] == count) return nullptr;
    const auto found = merges.find(pair_of(symbols[left], symbols[next[left]]));
    return found != merges.end() ? &found->second : nullptr;
  };
  using Candidate = std::pair<int32_t, int64_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };
  for (int64_t i = 0; i < count; ++i) {
    next[i] = i + 1;
    previous[i] = i - 1;
    offer(i);
  }
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    symbols[left] = merge->result;
    symbols[next[left]] = kMergedAway;
    next[left] = next[next[left]];
    if (next[left] < count) previous[next[left]] = left;
    offer(previous[left]);
    offer(left);
  }
  for (int64_t i = 0; i < count; i = next[i]) tokens.push_back(symbols[i]);
}

}  // namespace hexcast::generate
