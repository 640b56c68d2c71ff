#include "hexcast/aten/onnx_names.h"

#include <charconv>
#include <set>

#include "hexcast/base/text.h"

namespace hexcast::aten {
namespace {

/// It keeps a name apart from Python's keywords and from numbers.
constexpr std::string_view kNamePrefix = "t_";
/// Two hexadecimal digits follow it.
constexpr std::string_view kEscape = "_x";

std::string escaped_name(std::string_view name) {
  std::string identifier(kNamePrefix);
  for (size_t i = 0; i < name.size(); ++i) {
    const auto byte = static_cast<unsigned char>(name[i]);
    const bool is_plain = byte < 128 && (std::isalnum(byte) != 0 || byte == '_');
    identifier +=
        is_plain && !name.substr(i).starts_with(kEscape) ? std::string(1, name[i]) : format("{}{:02x}", kEscape, byte);
  }
  return identifier;
}

}  // namespace

std::string unescaped_name(std::string_view identifier) {
  if (!identifier.starts_with(kNamePrefix)) return std::string(identifier);
  std::string name;
  for (std::string_view rest = identifier.substr(kNamePrefix.size()); !rest.empty();) {
    const std::string_view digits = rest.starts_with(kEscape) ? rest.substr(kEscape.size(), 2) : "";
    uint8_t byte = 0;
    const char* end = digits.data() + digits.size();
    const bool is_escaped = digits.size() == 2 && std::from_chars(end - 2, end, byte, 16).ptr == end;
    name += is_escaped ? static_cast<char>(byte) : rest.front();
    rest.remove_prefix(is_escaped ? kEscape.size() + 2 : 1);
  }
  return name;
}

ir::Graph with_escaped_names(ir::Graph graph) {
  for (ir::Value& value : graph.values) value.name = escaped_name(value.name);
  return graph;
}

ir::Graph with_unescaped_names(ir::Graph graph) {
  std::set<std::string> taken;
  for (ir::Value& value : graph.values) {
    value.name = unescaped_name(value.name);
    while (!taken.insert(value.name).second) value.name += '_';
  }
  return graph;
}

}  // namespace hexcast::aten
