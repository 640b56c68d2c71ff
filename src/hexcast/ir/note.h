#pragma once

#include <string>
#include <vector>

namespace hexcast {

/// A node of the user's model that does not run as asked, with the cause and the remedy.
struct NodeNote {
  std::string op;
  std::string module;
  std::string source_line;
  std::string reason;

  /// Returns text such as "aten.conv2d.default in module layer1.0.conv1 (resnet.py:42)".
  std::string place() const;
};

using NodeNotes = std::vector<NodeNote>;

/// Returns one indented line for each kind of note, with a count.
std::string describe(const NodeNotes& notes);

}  // namespace hexcast
