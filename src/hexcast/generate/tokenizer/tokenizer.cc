#include "hexcast/generate/tokenizer/tokenizer.h"

#include <algorithm>
#include <array>

#include "hexcast/base/error.h"

namespace hexcast::generate {
namespace {

using TakeText = std::function<void(std::string_view text, bool is_first)>;

bool starts_with_word(std::string_view text) {
  const std::u32string first = code_points_of(text.substr(0, character_length(text)));
  return !first.empty() && is_in_category(first[0], {"L", "M", "Nd", "Nl", "Pc"});
}

/// Splits a text at the normalized or the unnormalized added tokens, taking the longest match at each position. `cut`
/// appends those tokens, and passes the text between them to a callback.
class AddedTokens {
 public:
  AddedTokens(const Tokenizer& tokenizer, bool normalized) : tokenizer_(tokenizer) {
    for (const Tokenizer::Added& each : tokenizer.added) {
      if (each.is_normalized == normalized && !each.text.empty()) starting_with(each.text[0]).push_back(&each);
    }
    for (auto& candidates : by_first_byte_)
      std::ranges::stable_sort(candidates, std::greater{}, [](const auto* each) { return each->text.size(); });
  }

  void cut(std::string_view text, Tokens& tokens, const TakeText& take) {
    size_t start = 0;
    for (size_t at = 0; at < text.size();) {
      const auto& candidates = starting_with(text[at]);
      const auto found =
          std::ranges::find_if(candidates, [&](const auto* each) { return text.substr(at).starts_with(each->text); });
      if (found == candidates.end()) {
        ++at;
        continue;
      }
      if (!counts_at(**found, text, at)) {
        at += (*found)->text.size();
        continue;
      }
      std::string_view between = text.substr(start, at - start);
      if ((*found)->strips_left) between = strip_right(between);
      if (!between.empty()) take(between, start == 0);
      tokens.push_back((*found)->token);
      at += (*found)->text.size();
      if ((*found)->strips_right) at = text.size() - strip_left(text.substr(at)).size();
      start = at;
    }
    if (start < text.size()) take(text.substr(start), start == 0);
  }

 private:
  bool counts_at(const Tokenizer::Added& added, std::string_view text, size_t at) const {
    if (tokenizer_.splits_special_tokens && tokenizer_.special.contains(added.token)) return false;
    if (!added.is_single_word) return true;
    size_t previous = at - std::min<size_t>(at, 1);
    while (previous > 0 && character_length(text.substr(previous)) == 0) --previous;
    return !starts_with_word(text.substr(previous, at - previous)) &&
           !starts_with_word(text.substr(at + added.text.size()));
  }

  std::vector<const Tokenizer::Added*>& starting_with(char byte) { return by_first_byte_[static_cast<uint8_t>(byte)]; }

  const Tokenizer& tokenizer_;
  std::array<std::vector<const Tokenizer::Added*>, 256> by_first_byte_;
};

void encode_words(const Tokenizer& tokenizer, const std::string& text, size_t step, bool is_first, Tokens& tokens) {
  if (step == tokenizer.splitters.size())
    return std::visit([&](const auto& model) { model.encode(text, tokens); }, tokenizer.model);
  for (const std::string& piece : tokenizer.splitters[step](text, is_first)) {
    encode_words(tokenizer, piece, step + 1, is_first, tokens);
    is_first = false;
  }
}

struct Stretch {
  std::string_view text;
  bool is_match;
};

std::vector<Stretch> stretches_of(const Pattern& pattern, std::string_view text, bool invert) {
  std::vector<Stretch> stretches;
  const char* end = text.begin();
  for (const std::string_view match : pattern.find_all(text)) {
    if (match.begin() > end) stretches.push_back({{end, match.begin()}, invert});
    stretches.push_back({match, !invert});
    end = match.end();
  }
  if (end < text.end()) stretches.push_back({{end, text.end()}, invert});
  return stretches;
}

}  // namespace

Tokenizer::Splitter split_at(const Pattern& pattern, const std::string& behaviour, bool invert) {
  const bool removes = behaviour == "Removed";
  const bool joins_previous = behaviour == "MergedWithPrevious";
  const bool joins_next = behaviour == "MergedWithNext";
  if (!removes && !joins_previous && !joins_next && behaviour != "Isolated")
    fail("hexcast lacks the split behaviour {}", behaviour);
  return [=](const std::string& text, bool) {
    const std::vector<Stretch> stretches = stretches_of(pattern, text, invert);
    std::vector<std::string> pieces;
    for (size_t i = 0; i < stretches.size(); ++i) {
      const bool is_match = stretches[i].is_match;
      const bool is_border = i > 0 && stretches[i - 1].is_match != is_match;
      if (is_border && (is_match ? joins_previous : joins_next)) {
        pieces.back() += stretches[i].text;
      } else if (!(is_match && removes)) {
        pieces.emplace_back(stretches[i].text);
      }
    }
    return pieces;
  };
}

Tokens Tokenizer::encode(std::string_view text) const {
  if (!is_utf8(text)) fail("the text is not UTF-8");
  Tokens tokens;
  AddedTokens normalized(*this, true);
  AddedTokens(*this, false).cut(text, tokens, [&](std::string_view raw, bool starts_the_text) {
    std::string piece(raw);
    for (const Normalizer& normalizer : normalizers) piece = normalizer(piece);
    normalized.cut(piece, tokens, [&](std::string_view plain, bool starts_the_piece) {
      encode_words(*this, std::string(plain), 0, starts_the_text && starts_the_piece, tokens);
    });
  });
  return tokens;
}

Tokens Tokenizer::encode_whole(std::string_view text) const {
  Tokens tokens = encode(text);
  tokens.insert(tokens.begin(), before.begin(), before.end());
  tokens.insert(tokens.end(), after.begin(), after.end());
  return tokens;
}

std::optional<Token> Tokenizer::find_added(std::string_view text) const {
  const auto found = std::ranges::find(added, text, &Added::text);
  return found != added.end() ? std::optional(found->token) : std::nullopt;
}

TextStream::TextStream(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  size_t longest = 0;
  for (const std::string& bytes : tokenizer.bytes) longest = std::max(longest, bytes.size());
  // Three bytes may be pending, and each invalid byte becomes a character of three.
  piece_.reserve(3 * (longest + 3));
}

const std::string& TextStream::add(Token token) {
  piece_.clear();
  // A model may have more outputs than its tokenizer has tokens.
  if (token >= std::ssize(tokenizer_.bytes)) return piece_;
  // A reader and the chat template need these to tell a model's thinking from its answer.
  constexpr std::array<std::string_view, 4> kThinkingMarkers = {"<think>", "</think>", "<|channel>", "<channel|>"};
  if (tokenizer_.special.contains(token) && std::ranges::count(kThinkingMarkers, tokenizer_.bytes[token]) == 0)
    return piece_;
  std::string_view bytes = tokenizer_.bytes[token];
  if (!has_started_ && tokenizer_.strips_first_space && bytes.starts_with(' ')) bytes.remove_prefix(1);
  has_started_ = true;
  characters_.add(bytes, piece_);
  return piece_;
}

}  // namespace hexcast::generate
