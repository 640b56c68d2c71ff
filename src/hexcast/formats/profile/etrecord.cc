#include "hexcast/formats/profile/etrecord.h"

#include "hexcast/base/json.h"
#include "hexcast/formats/torch/program.h"
#include "hexcast/formats/torch/zip.h"

namespace hexcast::etrecord {
namespace {

constexpr std::string_view kOperators = "executorch.exir.dialects.edge.ops.";
constexpr const char* kGraphFolder = "edge_dialect_exported_program";
constexpr const char* kMarker = "ETRECORD_V0";
/// ExecuTorch's Inspector looks at no other method.
constexpr const char* kMethod = "forward";

/// "key,path,class" for each module, outermost first.
std::string module_stack(std::string module) {
  std::ranges::replace_if(
      module, [](char each) { return std::string_view(",;()[]").find(each) != std::string::npos; }, '_');
  std::vector<std::string> stack;
  std::string path;
  for (const std::string& name : split(module, '.')) {
    path += (stack.empty() ? "" : ".") + name;
    stack.push_back(format("{0},{0},torch.nn.Module", path));
  }
  return join(stack, ";");
}

Json node_json(const std::string& name, int32_t handle, const Node& node) {
  Json inputs = Json::array();
  for (const std::string& parameter : node.parameters)
    inputs.push_back({{"name", parameter}, {"arg", {{"as_none", Json::array()}}}});
  return {{"name", name},
          {"target", std::string(kOperators) + node.op},
          {"inputs", inputs},
          {"outputs", {{{"as_tensor", {{"name", name}}}}}},
          {"metadata", {{"debug_handle", std::to_string(handle)}, {"nn_module_stack", module_stack(node.module)}}}};
}

/// Builds a graph of unconnected nodes, each with a scalar result. That is enough for the Inspector's table.
Json program_json(const Record& record) {
  const Json none = Json::array();
  const Json scalar = {{"dtype", 7},
                       {"sizes", none},
                       {"requires_grad", false},
                       {"device", {{"type", "cpu"}, {"index", nullptr}}},
                       {"strides", none},
                       {"storage_offset", {{"as_int", 0}}},
                       {"layout", 7}};
  Json graph = {{"inputs", none},
                {"outputs", none},
                {"nodes", none},
                {"tensor_values", Json::object()},
                {"sym_int_values", Json::object()},
                {"sym_bool_values", Json::object()}};
  for (const auto& [handle, node] : record.nodes) {
    const std::string name = format("node_{}", graph["nodes"].size());
    graph["nodes"].push_back(node_json(name, handle, node));
    graph["tensor_values"][name] = scalar;
  }
  const Json signature = {{"input_specs", none}, {"output_specs", none}};
  return {{"graph_module", {{"graph", graph}, {"signature", signature}, {"module_call_graph", none}}},
          {"opset_version", Json::object()},
          {"range_constraints", Json::object()},
          {"schema_version", {{"major", 5}, {"minor", 6}}},
          {"dialect", "EDGE"}};
}

void read_nodes(const Json& program, Record& record) {
  for (const Json& node : program.at("graph_module").at("graph").at("nodes")) {
    const Json& metadata = node.at("metadata");
    const std::string target = node.at("target");
    if (!metadata.contains("debug_handle") || !target.starts_with(kOperators)) continue;
    const std::string module = torch::innermost_module(metadata.value("nn_module_stack", ""));
    record.nodes.emplace(Json::parse(metadata["debug_handle"].get<std::string>()),
                         Node{target.substr(kOperators.size()), module});
  }
}

Handles handles_of(const Json& json) { return json.is_array() ? json.get<Handles>() : Handles{json.get<int32_t>()}; }

}  // namespace

Record read_etrecord(const Path& path) {
  const Bytes file = map_file(path);
  return with_json_context(path.string(), [&] {
    if (!formats::is_zip(file) || !formats::ZipReader(file).contains(kMarker)) fail("is not an ETRecord");
    const formats::ZipReader zip(file);
    const auto read = [&](const std::string& name) { return Json::parse(shallow(zip.read(name).text())); };
    Record record;
    read_nodes(read(zip.contains(kMethod) ? kMethod : kGraphFolder), record);
    const Json instructions = read("debug_handle_map");
    for (const auto& [index, handles] : instructions.at(kMethod).items())
      record.instructions[Json::parse(index)] = handles_of(handles);
    const Json delegates = read("delegate_map");
    for (const auto& [index, delegate] : delegates.at(kMethod).items()) {
      std::map<std::string, Handles>& events = record.delegates[Json::parse(index)];
      for (const auto& [name, handles] : delegate.at("delegate_map").items()) events[name] = handles_of(handles);
    }
    return record;
  });
}

void write_etrecord(const Path& path, const Record& record) {
  Json instructions = Json::object();
  for (const auto& [index, handles] : record.instructions) instructions[std::to_string(index)] = handles;
  Json delegates = Json::object();
  for (const auto& [index, events] : record.delegates)
    delegates[std::to_string(index)] = {{"name", "QnnBackend"}, {"delegate_map", events}};

  const auto bytes_of = [](const Json& json) { return Bytes::copy_of(json_text(json, -1)); };
  const std::string graph = format("{}/{}", kGraphFolder, kMethod);
  formats::write_zip(path, "",
                     {{kMarker, {}},
                      {graph, bytes_of(program_json(record))},
                      {graph + "_state_dict", {}},
                      {graph + "_constants", {}},
                      {graph + "_example_inputs", {}},
                      {"debug_handle_map", bytes_of({{kMethod, instructions}})},
                      {"delegate_map", bytes_of({{kMethod, delegates}})},
                      {"instruction_id_to_num_outs_map", bytes_of({{kMethod, Json::object()}})}});
}

}  // namespace hexcast::etrecord
