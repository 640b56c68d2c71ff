#include "hexcast/formats/samples/labels.h"

#include <charconv>
#include <map>
#include <optional>

#include "hexcast/base/error.h"

namespace hexcast::formats {
namespace {

constexpr std::string_view kSeparators = " \t,;";

/// The longest tail of the path that has a label: "cats/1.jpg" before "1.jpg".
int64_t label_of(const Path& file, const std::map<std::string, int64_t>& by_name) {
  const std::string whole = file.generic_string();
  for (size_t start = 0;; ++start) {
    if (const auto found = by_name.find(whole.substr(start)); found != by_name.end()) return found->second;
    start = whole.find('/', start);
    if (start == std::string::npos) fail("has no line for {}", whole);
  }
}

/// pandas writes a class as 3.0 once its column has had a gap.
std::optional<int64_t> class_in(std::string_view cell) {
  if (cell.ends_with(".0")) cell.remove_suffix(2);
  int64_t label = -1;
  const char* end = std::from_chars(cell.begin(), cell.end(), label).ptr;
  return end == cell.end() && label >= 0 ? std::optional(label) : std::nullopt;
}

Ints parse_labels(const std::vector<std::pair<size_t, std::string>>& lines, const InputList& samples) {
  Ints in_order;
  std::map<std::string, int64_t> by_name;
  for (const auto& [number, whole] : lines) {
    std::string line = replaced(replaced(whole, "\"", ""), "\\", "/");
    line.erase(line.find_last_not_of(kSeparators) + 1);
    const size_t start = line.find_last_of(kSeparators) + 1;
    const std::optional<int64_t> found = class_in(std::string_view(line).substr(start));
    const bool is_header = number == lines.front().first && line.find_first_of("0123456789") == std::string::npos;
    if (is_header) continue;
    if (!found) fail("line {} must end in a class's number, but is: {}", number, whole);
    const int64_t label = *found;
    std::string name = line.substr(0, start);
    name.erase(name.find_last_not_of(kSeparators) + 1);
    if (name.empty()) {
      in_order.push_back(label);
    } else if (by_name.emplace(name, label).first->second != label) {
      fail("line {} gives {} a second class", number, name);
    }
  }
  if (!in_order.empty() && !by_name.empty()) fail("names a file in some lines and not in others");
  if (!by_name.empty() && samples.has_batches())
    fail("gives a class to each file, but a file holds several samples; write one number for each sample");
  for (size_t i = 0; i < samples.size() && !by_name.empty(); ++i)
    in_order.push_back(label_of(samples.first_file(i), by_name));
  if (in_order.size() != samples.size())
    fail("has {}, but there are {}", count_of(in_order.size(), "label"), count_of(samples.size(), "sample"));
  return in_order;
}

}  // namespace

Ints read_labels(const Path& path, const InputList& samples) {
  const auto lines = lines_of(path);
  return with_context(path.string(), [&] { return parse_labels(lines, samples); });
}

}  // namespace hexcast::formats
