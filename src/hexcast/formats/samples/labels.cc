#include "hexcast/formats/samples/labels.h"

#include <strings.h>

#include <array>
#include <charconv>
#include <cmath>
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

/// pandas writes a class as 3.0 once its column has had a gap, and numpy.savetxt as 3.000e+00.
std::optional<int64_t> class_in(std::string_view cell) {
  double label = -1;
  const char* end = std::from_chars(cell.begin(), cell.end(), label).ptr;
  const bool is_class = end == cell.end() && label >= 0 && label <= INT32_MAX && label == std::floor(label);
  return is_class ? std::optional(static_cast<int64_t>(label)) : std::nullopt;
}

bool heads_classes(const std::string& cell) {
  constexpr std::array kHeadings = {"label", "labels", "class", "target"};
  return std::ranges::any_of(kHeadings, [&](const char* each) { return strcasecmp(cell.c_str(), each) == 0; });
}

bool names_file(const std::string& cell) {
  const std::string extension = Path(cell).extension();
  return extension.size() > 1 && std::isalpha(static_cast<unsigned char>(extension[1])) != 0;
}

/// Of the rows below a table's header, only the file's name and the class. They stay whole if they name no file.
Lines table_rows(Lines rows, std::string_view separator, size_t class_column) {
  const std::vector<std::string> first = split_cells(rows.front().second, separator);
  const size_t file_column = std::ranges::find_if(first, names_file) - first.begin();
  if (file_column == first.size()) return rows;
  for (auto& [number, line] : rows) {
    const std::vector<std::string> cells = split_cells(line, separator);
    if (cells.size() <= std::max(file_column, class_column)) fail("line {} lacks a column: {}", number, line);
    line = format("{},{}", cells[file_column], cells[class_column]);
  }
  return rows;
}

/// Without a header, and without the title that may stand above one.
Lines data_lines(const Lines& lines) {
  const auto has_a_class = [](const std::string& line) {
    return std::ranges::any_of(split_cells(line, ",;\t"),
                               [](const std::string& cell) { return class_in(cell).has_value(); });
  };
  for (ptrdiff_t i = 0; i + 1 < std::ssize(lines) && !has_a_class(lines[i].second); ++i) {
    for (const std::string_view separator : {",", ";", "\t"}) {
      const std::vector<std::string> cells = split_cells(lines[i].second, separator);
      if (const auto heading = std::ranges::find_if(cells, heads_classes); heading != cells.end())
        return table_rows({lines.begin() + i + 1, lines.end()}, separator, heading - cells.begin());
    }
  }
  const bool has_header = !lines.empty() && lines[0].second.find_first_of("0123456789") == std::string::npos;
  return {lines.begin() + (has_header ? 1 : 0), lines.end()};
}

Ints parse_labels(const Lines& lines, const InputList& samples) {
  Ints in_order;
  std::map<std::string, int64_t> by_name;
  for (const auto& [number, whole] : lines) {
    std::string line = replaced(replaced(whole, "\"", ""), "\\", "/");
    line.erase(line.find_last_not_of(kSeparators) + 1);
    const size_t start = line.find_last_of(kSeparators) + 1;
    const std::optional<int64_t> found = class_in(std::string_view(line).substr(start));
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
  return with_context(path.string(), [&] { return parse_labels(data_lines(lines), samples); });
}

}  // namespace hexcast::formats
