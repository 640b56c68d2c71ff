#include "hexcast/formats/samples/labels.h"

#include <charconv>
#include <map>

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

Ints parse_labels(const Bytes& file, const InputList& samples) {
  Ints in_order;
  std::map<std::string, int64_t> by_name;
  for (const auto& [number, line] : lines_of(file)) {
    const size_t start = line.find_last_of(kSeparators) + 1;
    int64_t label = -1;
    const char* end = line.data() + line.size();
    if (std::from_chars(line.data() + start, end, label).ptr != end || label < 0) {
      fail("line {} must end in a class's number, but is: {}", number, line);
    }
    std::string name = line.substr(0, start);
    std::erase(name, '"');
    name.erase(name.find_last_not_of(kSeparators) + 1);
    if (name.empty()) {
      in_order.push_back(label);
    } else if (by_name.emplace(name, label).first->second != label) {
      fail("line {} gives {} a second class", number, name);
    }
  }
  if (!in_order.empty() && !by_name.empty()) fail("names a file in some lines and not in others");
  for (size_t i = 0; i < samples.size() && !by_name.empty(); ++i)
    in_order.push_back(label_of(samples.first_file(i), by_name));
  if (in_order.size() != samples.size())
    fail("has {}, but there are {}", count_of(in_order.size(), "label"), count_of(samples.size(), "sample"));
  return in_order;
}

}  // namespace

Ints read_labels(const Path& path, const InputList& samples) {
  const Bytes file = map_file(path);
  return with_context(path.string(), [&] { return parse_labels(file, samples); });
}

}  // namespace hexcast::formats
