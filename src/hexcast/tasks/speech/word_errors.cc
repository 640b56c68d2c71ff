#include "hexcast/tasks/speech/word_errors.h"

#include <map>
#include <numeric>

#include "hexcast/base/error.h"
#include "hexcast/generate/tokenizer/normalizers.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::tasks {
namespace {

std::vector<std::string> words_of(std::string_view text) {
  static const generate::Pattern word(
      R"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}](?<!\p{P})|)"
      R"((?:(?![\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}])[\p{L}\p{M}\p{N}])+)",
      false);
  const std::string lower = generate::lowercased(generate::normalize(std::string(text), "NFKC"));
  const std::string plain = replaced(replaced(lower, "'", ""), "’", "");
  const std::vector<std::string_view> words = word.find_all(plain);
  return {words.begin(), words.end()};
}

/// Returns the ways to name a recording, from its whole path down to its stem.
std::vector<std::string> names_of(const Path& recording) {
  std::vector<std::string> names;
  for (auto first = recording.begin(); first != recording.end(); ++first) {
    Path tail = std::accumulate(first, recording.end(), Path(), std::divides{});
    names.push_back(tail.string());
    names.push_back(tail.replace_extension().string());
  }
  return names;
}

}  // namespace

void WordErrors::add(std::string_view reference, std::string_view transcript) {
  const std::vector<std::string> wanted = words_of(reference);
  const std::vector<std::string> found = words_of(transcript);
  // This is one row of the table of edit distances, by the number of found words.
  std::vector<int64_t> distances(found.size() + 1);
  std::iota(distances.begin(), distances.end(), 0);
  for (const std::string& word : wanted) {
    int64_t diagonal = distances[0]++;
    for (size_t i = 1; i <= found.size(); ++i) {
      const int64_t by_replacing = diagonal + (word == found[i - 1] ? 0 : 1);
      diagonal = distances[i];
      distances[i] = std::min({by_replacing, distances[i] + 1, distances[i - 1] + 1});
    }
  }
  errors += distances.back();
  words += std::ssize(wanted);
}

std::optional<double> WordErrors::rate() const {
  return words > 0 ? std::optional(static_cast<double>(errors) / static_cast<double>(words)) : std::nullopt;
}

std::vector<std::string> read_references(const Path& file, const std::vector<Path>& recordings) {
  const std::string content = read_text(file);
  if (!generate::is_utf8(content)) fail("{}: is not UTF-8; save the file as UTF-8", file.string());
  std::map<std::string, std::string> texts;
  for (const std::string& line : split(replaced(content, "\r", "\n"), '\n')) {
    if (trim(line).empty()) continue;
    const size_t end = std::min(line.find(line.find('\t') != std::string::npos ? '\t' : ' '), line.size());
    const std::string name(trim(line.substr(0, end)));
    if (!texts.emplace(name, line.substr(end)).second) fail("{}: names {} twice", file.string(), name);
  }
  std::vector<std::string> references;
  std::map<std::string, Path> owners;
  for (const Path& recording : recordings) {
    const std::vector<std::string> names = names_of(recording);
    const auto name = std::ranges::find_if(names, [&](const std::string& each) { return texts.contains(each); });
    if (name == names.end())
      fail("{}: has no line for {}; a line is a name, a tab and the text", file.string(), recording.string());
    if (const Path& owner = owners.emplace(*name, recording).first->second; owner != recording)
      fail("{}: {} may mean {} or {}; give its folder and extension too", file.string(), *name, owner.string(),
           recording.string());
    references.push_back(texts.at(*name));
  }
  return references;
}

}  // namespace hexcast::tasks
