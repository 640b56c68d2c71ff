#pragma once

#include <map>
#include <vector>

#include "hexcast/base/file.h"

// The part of ExecuTorch's ETRecord that ties the events of an ETDump to a model's operators and modules.

namespace hexcast::etrecord {

using Handles = std::vector<int32_t>;

struct Node {
  std::string op;  ///< "aten.conv2d.default"
  std::string module;
  /// ExecuTorch's Inspector needs the names of all parameters that have no default, and ignores any others.
  std::vector<std::string> parameters = {};
};

struct Record {
  /// The nodes, by debug handle.
  std::multimap<int32_t, Node> nodes;
  /// The debug handles of each instruction.
  std::map<int32_t, Handles> instructions;
  /// The debug handles of delegated events, by the delegate call's instruction and then by the event's name.
  std::map<int32_t, std::map<std::string, Handles>> delegates;
};

Record read_etrecord(const Path& path);
void write_etrecord(const Path& path, const Record& record);

}  // namespace hexcast::etrecord
