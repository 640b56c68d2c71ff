#include "hexcast/ir/note.h"

#include <algorithm>
#include <set>

#include "hexcast/base/text.h"

namespace hexcast {

std::string NodeNote::place() const {
  std::string text = op.empty() ? "a node" : op;
  if (!module.empty()) text += (is_onnx_op(op) ? " node " : " in module ") + module;
  return source_line.empty() ? text : format("{} ({})", text, source_line);
}

std::string describe(const NodeNotes& notes) {
  std::vector<std::string> lines;
  std::set<std::string> seen;
  for (const NodeNote& note : notes) {
    if (!seen.insert(note.op + note.reason).second) continue;
    const auto alike = std::ranges::count_if(
        notes, [&](const NodeNote& other) { return other.op == note.op && other.reason == note.reason; });
    lines.push_back(
        format("  {}{}: {}", note.place(), alike > 1 ? format(", and {} more like it", alike - 1) : "", note.reason));
  }
  return join(lines, "\n");
}

}  // namespace hexcast
