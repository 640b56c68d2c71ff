#pragma once

#include <functional>

#include "hexcast/cli/results.h"

namespace hexcast::cli {

/// What the Python module adds to a command line, which cannot hold functions.
struct Callbacks {
  Metric metric = nullptr;
  std::optional<double> metric_drop = std::nullopt;
  std::function<Tensors(const Tensors&)> reference = nullptr;
  std::vector<llm::OwnEvaluation> evaluations = {};
  /// If there is one, it gets a language model's text in place of the terminal.
  std::function<void(const std::string&)> on_text = nullptr;
};

struct Invocation {
  /// Null if the command line only asked for a text.
  std::function<Result()> command;
  std::string text;
  bool json = false;
  int threads = 0;
  Callbacks callbacks = {};
};

/// Throws a UsageError.
Invocation parse_arguments(std::vector<std::string> words, Callbacks callbacks = {});

}  // namespace hexcast::cli
