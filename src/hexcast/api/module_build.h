#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/ir/graph.h"

namespace hexcast::api {

/// What the front end of a task gives a build in place of .pt2 files. The result is a bundle.
struct TaskModule {
  /// The checkpoint's name for messages, and a hash of all that makes the graphs.
  std::string name;
  std::string hash;
  std::vector<Path> inputs;
  /// The float graph of each method.
  std::map<std::string, ir::Graph> graphs = {};
  /// Whether the methods are one graph at several sizes. Each then starts from the precisions of the one before.
  bool are_alike = false;
  /// The name and content of each further file. The bundle's description comes last, as it makes the folder a bundle.
  std::vector<std::pair<std::string, std::string>> files = {};
  /// By how many dB a search must clear its target on the host engine, where the NPU is known to add that much noise.
  double spare_db = 0;
  /// The names and values of the .pte's constant methods.
  std::vector<std::pair<std::string, int64_t>> constants = {};
  /// Judges the methods together, by the task's own metric. Their quantized files are in the folder.
  std::function<void(const Path& folder, analysis::Report& report)> check = nullptr;
};

/// `build` for named methods. Each is quantized, compiled and checked by itself, and then all go into one .pte.
BuildResult build_module(const BuildOptions& options, const TaskModule* task = nullptr);

}  // namespace hexcast::api
