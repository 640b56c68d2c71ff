#pragma once

#include "hexcast/base/file.h"

namespace hexcast::tasks {

/// A text to embed, or a reranker's passage with its query.
struct Text {
  std::string query;
  std::string text;
};

/// Reads one text from each line, also from an empty one. With `are_pairs`, a line is a query, a tab and a passage.
std::vector<Text> read_texts(const Path& file, bool are_pairs);

/// hexcast's own texts for calibration, in groups of one language or kind. Some have a question that they answer.
const std::vector<std::vector<Text>>& own_texts();

}  // namespace hexcast::tasks
