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

  /// Returns text such as "aten.conv2d.default in module layer1.0.conv1 (resnet.py:42)", or "Conv node /layer1/Conv".
  std::string place() const;
};

/// ONNX's op types begin with a capital, and PyTorch's with a namespace. An ONNX node's name stands in for its module.
inline bool is_onnx_op(std::string_view op) { return !op.empty() && op.front() >= 'A' && op.front() <= 'Z'; }

using NodeNotes = std::vector<NodeNote>;

/// Returns one indented line for each kind of note, with a count.
std::string describe(const NodeNotes& notes);

}  // namespace hexcast
