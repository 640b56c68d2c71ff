#include "hexcast/compiler/port_names.h"

#include <set>

#include "hexcast/base/text.h"

namespace hexcast::compiler {

PortNames name_ports(const ir::Graph& graph, const ir::Method& method) {
  PortNames names = {std::vector<std::string>(graph.values.size())};
  std::set<std::string> taken;
  const auto claim = [&](std::string name) {
    while (!taken.insert(name).second) name += '_';
    return name;
  };
  for (const ir::ValueId id : graph.inputs) names.of_values[id] = claim(graph.values[id].name);

  std::vector<std::string> wanted = method.output_names;
  while (wanted.size() < graph.user_output_count() - method.changed_inputs.size())
    wanted.push_back(format("output_{}", wanted.size()));
  for (const size_t position : method.changed_inputs)
    wanted.push_back(names.of_values[graph.inputs[position]] + "_next");
  for (const ir::ValueId id : std::span(graph.inputs).subspan(graph.user_input_count()))
    wanted.push_back(names.of_values[id] + "_next");
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    std::string& own = names.of_values[graph.outputs[i]];
    // An ONNX model may return an input under that input's name.
    names.of_outputs.push_back(own == wanted.at(i) ? own : claim(wanted[i]));
    if (own.empty()) own = names.of_outputs.back();
  }
  for (ir::ValueId id = 0; id < graph.values.size(); ++id) {
    if (names.of_values[id].empty()) names.of_values[id] = claim(graph.values[id].name);
  }
  return names;
}

}  // namespace hexcast::compiler
