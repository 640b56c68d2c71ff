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
};

/// `build` for named methods. Each is quantized, compiled and checked by itself, and then all go into one .pte.
BuildResult build_module(const BuildOptions& options, const TaskModule* task = nullptr);

}  // namespace hexcast::api
