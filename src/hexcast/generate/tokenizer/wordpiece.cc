#include "hexcast/generate/tokenizer/wordpiece.h"

#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::generate {

void WordPiece::encode(const std::string& word, Tokens& tokens) const {
  const std::vector<size_t> borders = character_borders(word);
  const size_t count = borders.size() - 1;
  if (count > most_characters) return tokens.push_back(unknown);
  const size_t earlier = tokens.size();
  for (size_t first = 0; first < count;) {
    size_t end = count;
    for (; end > first; --end) {
      const std::string piece = word.substr(borders[first], borders[end] - borders[first]);
      const auto found = vocabulary.find(first > 0 ? prefix + piece : piece);
      if (found == vocabulary.end()) continue;
      tokens.push_back(found->second);
      break;
    }
    if (end == first) {
      tokens.resize(earlier);
      return tokens.push_back(unknown);
    }
    first = end;
  }
}

}  // namespace hexcast::generate
