#include "hexcast/api/id_tokenizer.h"

#include <cstdlib>

#include "hexcast/base/json.h"

namespace hexcast::api {

IdTokenizer::IdTokenizer(const generate::Language& language, int64_t vocabulary, bool has_second_mask)
    : vocabulary_(vocabulary), has_second_mask_(has_second_mask) {
  generate::Tokens stops(language.stop_tokens.begin(), language.stop_tokens.end());
  const auto ends_turn = [&](generate::Token token) {
    const auto is_it = [&](const char* text) { return language.tokenizer.find_added(text) == token; };
    return std::ranges::any_of(std::array{"<|eot_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>"}, is_it);
  };
  std::ranges::stable_partition(stops, ends_turn);
  // Without a token of the second name, the runner would stop at the token 0. A missing one gets an id that never
  // comes.
  for (auto unused = static_cast<generate::Token>(vocabulary); stops.size() < 2; ++unused) stops.push_back(unused);
  stop_tokens_ = {{has_second_mask ? "<end_of_turn>" : "<|eot_id|>", stops[0]}, {"<|end_of_text|>", stops[1]}};
}

std::string IdTokenizer::file_text() const {
  nlohmann::json vocabulary;
  for (int64_t token = 0; token < vocabulary_; ++token) vocabulary[format("<{}>", token)] = token;
  nlohmann::json added;
  for (const auto& [name, token] : stop_tokens_) {
    vocabulary.erase(format("<{}>", token));
    vocabulary[name] = token;
    added.push_back({{"id", token},
                     {"content", name},
                     {"special", true},
                     {"single_word", false},
                     {"lstrip", false},
                     {"rstrip", false},
                     {"normalized", false}});
  }
  const nlohmann::json model = {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", nlohmann::json::array()}};
  return nlohmann::json({{"added_tokens", added}, {"model", model}}).dump();
}

generate::Tokens IdTokenizer::tokens_of(std::string_view text) const {
  generate::Tokens tokens;
  for (const std::string& piece : split(text, '>')) {
    if (piece.empty()) continue;
    const auto stop = stop_tokens_.find(piece + ">");
    if (stop == stop_tokens_.end() &&
        (piece[0] != '<' || piece.find_first_not_of("0123456789", 1) != std::string::npos))
      fail("qnn_llama_runner wrote a text that is no list of tokens");
    tokens.push_back(stop != stop_tokens_.end()
                         ? stop->second
                         : static_cast<generate::Token>(std::strtol(piece.c_str() + 1, nullptr, 10)));
  }
  return tokens;
}

}  // namespace hexcast::api
