// Llama 3's tokenizer.model: on each line, a token in base 64 and its rank. All else is fixed by Meta's code.

#include <map>

#include "hexcast/base/error.h"
#include "hexcast/generate/tokenizer/tokenizer.h"

namespace hexcast::generate {
namespace {

constexpr const char* kWords = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                               R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse() {
  fail("is not a Llama 3 tokenizer.model; for a SentencePiece model such as Llama 2, give its tokenizer.json");
}

/// 256 special tokens follow the ranked tokens.
void add_special_tokens(Tokenizer& tokenizer) {
  const std::map<int, std::string> names = {{0, "begin_of_text"},   {1, "end_of_text"},   {4, "finetune_right_pad_id"},
                                            {6, "start_header_id"}, {7, "end_header_id"}, {8, "eom_id"},
                                            {9, "eot_id"},          {10, "python_tag"}};
  int reserved = 0;
  for (int i = 0; i < 256; ++i) {
    const std::string name = names.contains(i) ? names.at(i) : format("reserved_special_token_{}", reserved++);
    const auto token = static_cast<Token>(tokenizer.bytes.size());
    tokenizer.added.push_back({tokenizer.bytes.emplace_back(format("<|{}|>", name)), token});
    tokenizer.special.insert(token);
  }
  tokenizer.before = {tokenizer.added.front().token};
}

}  // namespace

Tokenizer parse_ranked_tokens(std::string_view text) {
  Tokenizer tokenizer;
  Bpe& bpe = tokenizer.model.emplace<Bpe>();
  bpe.symbols_are_bytes = bpe.prefers_whole_words = true;
  for (const std::string& line : split(trim(text), '\n')) {
    const std::vector<std::string> words = split(trim(line), ' ');
    const std::optional<std::string> bytes = words.size() == 2 ? from_base64(words[0]) : std::nullopt;
    if (!bytes || words[1] != std::to_string(tokenizer.bytes.size())) refuse();
    const auto token = static_cast<Token>(tokenizer.bytes.size());
    bpe.vocabulary[tokenizer.bytes.emplace_back(*bytes)] = token;
  }
  // Two tokens merge if their concatenation is a token too. The merge has that token's rank.
  for (const auto& [bytes, token] : bpe.vocabulary) {
    for (size_t cut = 1; cut < bytes.size(); ++cut) {
      const std::optional<Token> left = bpe.find(bytes.substr(0, cut));
      const std::optional<Token> right = bpe.find(bytes.substr(cut));
      if (left && right) bpe.merges[Bpe::pair_of(*left, *right)] = {token, token};
    }
  }
  tokenizer.splitters = {split_at({kWords, false}, "Isolated")};
  add_special_tokens(tokenizer);
  return tokenizer;
}

}  // namespace hexcast::generate
