#include "hexcast/formats/samples/labels.h"

#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <span>

#include "hexcast/base/error.h"

namespace hexcast::formats {
namespace {

constexpr std::string_view kSeparators = " \t,;";

using LineSpan = std::span<const Lines::value_type>;

struct Row {
  size_t line;
  /// The name of the sample's file. It is empty if the rows are in the samples' order.
  std::string name;
  int64_t label;
};

using LabelsByName = std::map<std::string, int64_t>;

/// Finds the longest suffix of the path that has a label: "cats/1.jpg" before "1.jpg".
const LabelsByName::value_type& label_of(const Path& file, const LabelsByName& by_name) {
  const std::string whole = file.generic_string();
  for (size_t start = 0;; ++start) {
    if (const auto found = by_name.find(whole.substr(start)); found != by_name.end()) return *found;
    start = whole.find('/', start);
    if (start == std::string::npos) fail("has no line for {}", whole);
  }
}

Ints labels_by_file(const InputList& samples, const LabelsByName& by_name) {
  Ints labels;
  std::map<std::string, Path> file_of_name;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Path file = samples.first_file(i);
    const auto& [name, label] = label_of(file, by_name);
    const Path& first = file_of_name.emplace(name, file).first->second;
    if (!equivalent(first, file))
      fail("{} may mean {} or {}; write the names with their folders", name, first.string(), file.string());
    labels.push_back(label);
  }
  return labels;
}

/// pandas writes a class as 3.0 once its column has had a missing value, and numpy.savetxt as 3.000e+00.
std::optional<int64_t> class_in(std::string_view cell) {
  double label = -1;
  const char* end = std::from_chars(cell.begin(), cell.end(), label).ptr;
  const bool is_class = end == cell.end() && label >= 0 && label <= INT32_MAX && label == std::floor(label);
  return is_class ? std::optional(static_cast<int64_t>(label)) : std::nullopt;
}

bool heads_classes(const std::string& cell) {
  constexpr std::array kHeadings = {"label", "labels", "class", "target"};
  return std::ranges::any_of(kHeadings, [&](const char* each) { return equals_ignoring_case(cell, each); });
}

bool names_file(const std::string& cell) {
  const std::string extension = Path(cell).extension();
  return extension.size() > 1 && std::isalpha(static_cast<unsigned char>(extension[1])) != 0;
}

/// Parses a line that holds a class number, optionally after a file's name.
Row plain_row(size_t number, const std::string& whole) {
  std::string line = replaced(whole, "\"", "");
  line.erase(line.find_last_not_of(kSeparators) + 1);
  const size_t start = line.find_last_of(kSeparators) + 1;
  const std::optional<int64_t> label = class_in(std::string_view(line).substr(start));
  if (!label) fail("line {} must end in a class number, but is: {}", number, whole);
  std::string name = line.substr(0, start);
  name.erase(name.find_last_not_of(kSeparators) + 1);
  return {number, name, *label};
}

std::vector<Row> plain_rows(LineSpan lines) {
  std::vector<Row> rows;
  for (const auto& [number, line] : lines) rows.push_back(plain_row(number, line));
  return rows;
}

/// pandas counts the rows from 0, in a column without a heading. Any other numbers there may stand for another order.
void drop_row_numbers(std::vector<Row>& rows) {
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].name != std::to_string(i)) return;
  }
  for (Row& row : rows) row.name.clear();
}

/// Of several columns headed "label" or the like, picks the one that holds numbers. The others may hold class names.
size_t class_column_of(const std::vector<std::string>& header, LineSpan lines, std::string_view separator) {
  std::optional<size_t> chosen;
  for (const auto& [number, line] : lines) {
    const std::vector<std::string> cells = split_cells(line, separator);
    for (size_t column = 0; column < std::min(header.size(), cells.size()); ++column) {
      if (!heads_classes(header[column]) || !class_in(cells[column])) continue;
      if (!chosen) chosen = column;
      if (*chosen < cells.size() && class_in(cells[*chosen]) != class_in(cells[column])) {
        fail("the columns \"{}\" and \"{}\" give different classes in line {}; keep only one of them", header[*chosen],
             header[column], number);
      }
    }
  }
  return chosen.value_or(std::ranges::find_if(header, heads_classes) - header.begin());
}

/// Parses the rows below a header that names a class column.
std::vector<Row> table_rows(const std::vector<std::string>& header, LineSpan lines, std::string_view separator) {
  const size_t class_column = class_column_of(header, lines, separator);
  const std::vector<std::string> first = split_cells(lines.front().second, separator);
  const size_t file_column = std::ranges::find_if(first, names_file) - first.begin();
  if (file_column == first.size()) {
    const auto has_text = [](const std::string& cell) { return !cell.empty(); };
    const auto before = std::span(header).first(class_column), after = std::span(header).subspan(class_column + 1);
    if (std::ranges::count_if(before, has_text) > 1 || std::ranges::any_of(after, has_text))
      fail("has several columns, but none names a file; add the files' names, or keep only the column \"{}\"",
           header[class_column]);
    std::vector<Row> rows = plain_rows(lines);
    if (header.front().empty()) drop_row_numbers(rows);
    return rows;
  }

  std::vector<Row> rows;
  for (const auto& [number, line] : lines) {
    const std::vector<std::string> cells = split_cells(line, separator);
    if (cells.size() <= std::max(file_column, class_column)) fail("line {} lacks a column: {}", number, line);
    const std::optional<int64_t> label = class_in(cells[class_column]);
    if (!label) fail("line {} needs a class number under \"{}\", but is: {}", number, header[class_column], line);
    rows.push_back({number, cells[file_column], *label});
  }
  return rows;
}

/// Parses the data rows. Skips a header, and any title above it.
std::vector<Row> rows_of(LineSpan lines) {
  const auto has_a_class = [](const std::string& line) {
    return std::ranges::any_of(split_cells(line, ",;\t"),
                               [](const std::string& cell) { return class_in(cell).has_value(); });
  };
  for (size_t i = 0; i + 1 < lines.size() && !has_a_class(lines[i].second); ++i) {
    for (const std::string_view separator : {",", ";", "\t"}) {
      const std::vector<std::string> cells = split_cells(lines[i].second, separator);
      if (std::ranges::any_of(cells, heads_classes)) return table_rows(cells, lines.subspan(i + 1), separator);
    }
  }
  const bool has_header = !lines.empty() && lines[0].second.find_first_of("0123456789") == std::string::npos;
  return plain_rows(lines.subspan(has_header ? 1 : 0));
}

Ints in_order_of(const InputList& samples, const std::vector<Row>& rows) {
  Ints in_order;
  LabelsByName by_name;
  for (const Row& row : rows) {
    if (row.name.empty()) {
      in_order.push_back(row.label);
    } else if (by_name.emplace(replaced(row.name, "\\", "/"), row.label).first->second != row.label) {
      fail("line {} gives {} a second class", row.line, row.name);
    }
  }
  if (!in_order.empty() && !by_name.empty()) fail("names a file in some lines and not in others");
  if (!by_name.empty() && samples.has_batches())
    fail("gives a class to each file, but a file holds several samples; write one number for each sample");
  if (!by_name.empty()) return labels_by_file(samples, by_name);
  if (in_order.size() != samples.size())
    fail("has {}, but there are {}", count_of(in_order.size(), "label"), count_of(samples.size(), "sample"));
  return in_order;
}

}  // namespace

Ints read_labels(const LabelSource& source, const InputList& samples) {
  if (!source.content) {
    const auto lines = lines_of(source.path);
    return with_context(source.string(), [&] { return in_order_of(samples, rows_of(lines)); });
  }
  const Ints& classes = *source.content;
  if (classes.size() != samples.size())
    fail("{}: has {}, but there are {}", source.string(), count_of(classes.size(), "label"),
         count_of(samples.size(), "sample"));
  if (std::ranges::min(classes) < 0)
    fail("{}: has the class {}, but classes count from 0", source.string(), std::ranges::min(classes));
  return classes;
}

}  // namespace hexcast::formats
