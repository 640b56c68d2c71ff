#pragma once

#include "hexcast/commands/commands.h"

namespace hexcast::cli {

struct Invocation {
  /// Null if the command line only asked for a text.
  std::shared_ptr<commands::Call> call;
  std::string text;
  bool json = false;
};

/// Throws a UsageError.
Invocation parse_arguments(std::vector<std::string> words);

}  // namespace hexcast::cli
