#pragma once

#include <optional>
#include <vector>

#include "hexcast/base/file.h"

namespace hexcast::tasks {

/// The fewest words that must be replaced, inserted or deleted to get from references to transcripts.
struct WordErrors {
  int64_t errors = 0;
  /// The references' number of words.
  int64_t words = 0;

  /// Case and punctuation do not count. In a script without spaces, such as Chinese, each character is a word.
  void add(std::string_view reference, std::string_view transcript);
  /// The word error rate. It needs a word in the references.
  std::optional<double> rate() const;
};

/// Returns the reference of each recording. A line of the file is a recording's name, with or without its extension and
/// folders, then a tab or a space, and then the text.
std::vector<std::string> read_references(const Path& file, const std::vector<Path>& recordings);

}  // namespace hexcast::tasks
