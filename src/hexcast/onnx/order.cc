#include "hexcast/onnx/order.h"

#include <queue>
#include <unordered_map>

#include "hexcast/base/error.h"

namespace hexcast::onnx {
namespace {

using Producers = std::unordered_map<std::string_view, size_t>;

void add_outer_names(const Graph& graph, std::vector<std::string>& names) {
  std::set<std::string_view> own;
  for (const ValueInfo& input : graph.inputs) own.insert(input.name);
  for (const Constant& constant : graph.initializers) own.insert(constant.name);
  for (const Node& node : graph.nodes) own.insert(node.outputs.begin(), node.outputs.end());
  const auto is_outer = [&](const std::string& name) { return !own.contains(name); };
  for (const Node& node : graph.nodes) std::ranges::copy_if(names_read_by(node), std::back_inserter(names), is_outer);
  std::ranges::copy_if(names_of(graph.outputs), std::back_inserter(names), is_outer);
}

Producers producers_in(const Graph& graph, const std::set<std::string>& given) {
  Producers producers;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (name.empty() || given.contains(name)) continue;
      if (!producers.emplace(name, index).second) fail("two nodes make the tensor {}; the file is damaged", name);
    }
  }
  return producers;
}

/// For each needed node, the nodes that it reads from.
std::map<size_t, std::vector<size_t>> find_sources(const Graph& graph, const Producers& producers,
                                                   const std::vector<std::string>& wanted) {
  const auto producers_of = [&](const std::vector<std::string>& names) {
    std::vector<size_t> indices;
    for (const std::string& name : names) {
      if (const auto found = producers.find(name); found != producers.end()) indices.push_back(found->second);
    }
    return indices;
  };
  std::map<size_t, std::vector<size_t>> sources;
  std::vector<size_t> pending = producers_of(wanted);
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (sources.contains(index)) continue;
    sources[index] = producers_of(names_read_by(graph.nodes[index]));
    std::ranges::copy(sources[index], std::back_inserter(pending));
  }
  return sources;
}

}  // namespace

std::vector<std::string> names_read_by(const Node& node) {
  std::vector<std::string> names = node.inputs;
  std::erase(names, "");
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph) add_outer_names(*attribute.graph, names);
  }
  return names;
}

std::vector<const Node*> needed_nodes(const Graph& graph, const std::vector<std::string>& wanted,
                                      const std::set<std::string>& given) {
  const std::map<size_t, std::vector<size_t>> sources = find_sources(graph, producers_in(graph, given), wanted);
  std::vector<size_t> missing(graph.nodes.size());
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (const auto& [index, own] : sources) {
    missing[index] = own.size();
    for (const size_t source : own) readers[source].push_back(index);
    if (own.empty()) ready.push(index);
  }
  std::vector<const Node*> order;
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    order.push_back(&graph.nodes[index]);
    for (const size_t reader : readers[index]) {
      if (--missing[reader] == 0) ready.push(reader);
    }
  }
  if (order.size() == sources.size()) return order;

  // A node that is left over may only follow the cycle. Going back from it ends within the cycle.
  const auto is_left_over = [&](size_t index) { return missing[index] > 0; };
  size_t index = std::ranges::find_if(missing, [](size_t count) { return count > 0; }) - missing.begin();
  for (std::set<size_t> seen; seen.insert(index).second;)
    index = *std::ranges::find_if(sources.at(index), is_left_over);
  fail("its graph has a cycle through the {} node {}", graph.nodes[index].op_type, name_of(graph.nodes[index]));
}

std::vector<std::string> names_of(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  for (const ValueInfo& value : values) names.push_back(value.name);
  return names;
}

const std::string& name_of(const Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
}

}  // namespace hexcast::onnx
