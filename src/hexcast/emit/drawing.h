#pragma once

#include <string>
#include <vector>

namespace hexcast::emit {

/// One box of a drawing.
struct Box {
  enum class Style : uint8_t { Boundary, Product, Compute, Move, Cpu };

  Style style;
  std::string title;
  std::string module;
  std::string result;
  std::string detail;
  /// The earlier boxes that it reads.
  std::vector<size_t> sources;
};

/// An SVG with the boxes in one column, in running order. An edge that skips boxes runs in a lane beside them, so no
/// line ever crosses text, however large the graph.
std::string draw(const std::string& heading, const std::vector<Box>& boxes);

}  // namespace hexcast::emit
