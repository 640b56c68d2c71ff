#include "hexcast/tasks/embed/texts.h"

#include "hexcast/base/error.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::tasks {

std::vector<Text> read_texts(const Path& file, bool are_pairs) {
  std::string content = read_text(file);
  if (trim(content).empty()) fail("{}: has no text", file.string());
  // Spreadsheets on older Macs end each line with a carriage return alone.
  if (content.find('\n') == std::string::npos) content = replaced(content, "\r", "\n");
  if (content.ends_with('\n')) content.pop_back();
  std::vector<Text> texts;
  for (const std::string& line : split(content, '\n')) {
    const std::string place = format("{}, line {}", file.string(), texts.size() + 1);
    if (!generate::is_utf8(line)) fail("{}: is not UTF-8; save the file as UTF-8", place);
    const size_t tab = line.find('\t');
    if (are_pairs && tab == std::string::npos)
      fail("{}: has no tab; a reranker needs a query, a tab and a passage on each line, or else {}", place,
           spelled("query"));
    texts.push_back(are_pairs ? Text{line.substr(0, tab), line.substr(tab + 1)} : Text{"", line});
  }
  return texts;
}

}  // namespace hexcast::tasks
