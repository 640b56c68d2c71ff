#pragma once

#include <functional>

#include "hexcast/cli/results.h"

namespace hexcast::cli {

struct Invocation {
  /// Null if the command line only asked for a text.
  std::function<Result()> command;
  std::string text;
  bool json = false;
  int threads = 0;
};

/// Throws a UsageError.
Invocation parse_arguments(std::vector<std::string> words);

}  // namespace hexcast::cli
