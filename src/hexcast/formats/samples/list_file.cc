#include "hexcast/formats/samples/list_file.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/samples/folder.h"

namespace hexcast::formats {
namespace {

using Words = std::vector<std::string>;

Words split_words(std::string_view line, std::string_view separators) {
  Words words = split_cells(line, separators);
  std::erase(words, "");
  return words;
}

class LineParser {
 public:
  LineParser(const Path& list, const std::vector<InputSpec>& inputs) : folder_(list.parent_path()), inputs_(inputs) {}

  /// A spreadsheet writes tabs, commas or semicolons between paths, which may then hold spaces. The parser tries each
  /// separator, with and without a # comment, until all the files exist.
  std::vector<Path> parse(std::string_view line) const {
    const std::string_view bare = line.substr(0, std::min(line.find(" #"), line.find("\t#")));
    for (const std::string_view text : {line, bare}) {
      for (const std::string_view separators : {" \t", "\t", ",", ";", ""}) {
        const Words words = split_words(text, separators);
        const auto exists = [&](const std::string& word) { return !files_named(path_in(word)).empty(); };
        if (has_right_count(words) && std::ranges::all_of(words, exists)) return files_of(words);
      }
    }
    return files_of(split_words(bare, " \t"));
  }

 private:
  static std::string path_in(const std::string& word) {
    const size_t separator = word.find(":=");
    return separator == std::string::npos ? word : word.substr(separator + 2);
  }

  bool has_right_count(const Words& words) const {
    return words.size() == inputs_.size() || (words.size() == 1 && path_in(words[0]) == words[0]);
  }

  /// The files that a name may mean: in the working directory, and beside the list.
  std::vector<Path> files_named(const std::string& name) const {
    std::vector<Path> files;
    std::error_code ignored;
    for (const Path& spelling : {Path(name), Path(replaced(name, "\\", "/"))}) {
      for (const Path& candidate : {spelling, folder_ / spelling}) {
        if (is_regular_file(candidate, ignored)) files.push_back(candidate);
      }
      if (!files.empty()) break;
    }
    return files;
  }

  Path find_file(const std::string& name) const {
    const std::vector<Path> files = files_named(name);
    if (files.empty()) fail("there is no file {}, here or beside the list", name);
    const Path& here = files.front();
    const Path& beside = files.back();
    if (!equivalent(here, beside) && map_file(here).text() != map_file(beside).text()) {
      fail(
          "{} is both in the working directory and beside the list, as {}, and the two differ; write its absolute "
          "path, or run hexcast in the list's folder",
          name, beside.string());
    }
    return here;
  }

  size_t position_of(const std::string& word) const {
    const size_t separator = word.find(":=");
    if (separator == std::string::npos) fail("mixes name:=file with the plain path {}; name all or none", word);
    const std::string name = word.substr(0, separator);
    const auto input = std::ranges::find(inputs_, name, &InputSpec::name);
    if (input == inputs_.end()) fail("the model has no input named {}; it has {}", name, names_of(inputs_));
    return input - inputs_.begin();
  }

  std::vector<Path> files_of(const Words& words) const {
    if (!has_right_count(words)) {
      fail("names {}, but the model takes {} ({}); a path with spaces needs double quotes",
           count_of(words.size(), "file"), count_of(inputs_.size(), "input"), names_of(inputs_));
    }
    const bool is_named = std::ranges::any_of(words, [](const std::string& word) { return path_in(word) != word; });
    std::vector<Path> files(words.size());
    for (size_t i = 0; i < words.size(); ++i) {
      const size_t position = is_named ? position_of(words[i]) : i;
      if (!files[position].empty()) fail("names the input {} twice", inputs_[position].name);
      files[position] = find_file(path_in(words[i]));
    }
    return files;
  }

  Path folder_;
  const std::vector<InputSpec>& inputs_;
};

std::vector<ListEntry> list_folder(const Path& folder, const std::vector<InputSpec>& inputs) {
  const std::vector<Path> files = sample_files_in(folder);
  if (names_photo(files[0]) && inputs.size() != 1)
    fail("a folder of photos suits a model with one input, but this one has {}; write an input list", names_of(inputs));
  std::vector<ListEntry> entries;
  for (const Path& file : files) entries.push_back({0, {file}});
  return entries;
}

}  // namespace

std::vector<std::string> split_cells(std::string_view line, std::string_view separators) {
  Words words = {""};
  char quote = 0;
  for (const char character : line) {
    const bool starts_path = trim(words.back()).empty() || words.back().ends_with(":=");
    if (quote != 0 ? character == quote : character == '"' || (character == '\'' && starts_path)) {
      quote = quote != 0 ? '\0' : character;
    } else if (quote == 0 && separators.find(character) != std::string_view::npos) {
      words.emplace_back();
    } else {
      words.back() += character;
    }
  }
  for (std::string& word : words) word = std::string(trim(word));
  return words;
}

Lines lines_of(const Path& path) {
  const std::string text = read_text(path);
  Lines lines;
  size_t number = 0;
  // Spreadsheets on a Mac can end lines with a carriage return alone, and write an empty row as separators.
  for (const std::string& raw_line : split(replaced(text, "\r", "\n"), '\n')) {
    ++number;
    const std::string_view line = trim(raw_line);
    if (line.find_first_not_of(",;\"") != std::string_view::npos && !line.starts_with('#'))
      lines.emplace_back(number, line);
  }
  return lines;
}

std::vector<ListEntry> read_entries(const Path& path, const std::vector<InputSpec>& inputs) {
  if (std::error_code ignored; is_directory(path, ignored))
    return with_context(path.string(), [&] { return list_folder(path, inputs); });
  if (names_tensors(path) || names_photo(path)) return {{0, {path}}};

  std::vector<ListEntry> entries;
  const LineParser parser(path, inputs);
  for (const auto& line : lines_of(path)) {
    entries.push_back({line.first, with_context(format("{}, line {}", path.string(), line.first),
                                                [&] { return parser.parse(line.second); })});
  }
  if (entries.empty() && inputs.empty()) return {{1, {}}};
  if (entries.empty()) fail("{}: has no samples; put the files of one sample on each line", path.string());
  return entries;
}

}  // namespace hexcast::formats
