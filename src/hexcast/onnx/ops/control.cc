// Branches, loops and sequences. The NPU has none of them, so each is resolved at import.

#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

const Graph& subgraph(Call& call, std::string_view name) {
  const Attribute& attribute = call.attribute(name, Attribute::Kind::Graph);
  if (!attribute.graph) fail("its attribute {} has no graph", name);
  return *attribute.graph;
}

Var tensor_of(const Value& value) {
  if (value.is_sequence || value.items.empty()) fail("needs a tensor from its subgraph");
  return value.items[0];
}

/// If the condition depends on the data, both branches are computed.
Results branch(Call& call) {
  call.ignore({"then_branch", "else_branch"});
  const auto run = [&](bool side) {
    return call.scope().run_subgraph(subgraph(call, side ? "then_branch" : "else_branch"), {});
  };
  if (!call.input(0).depends_on_input()) return run(call.fixed_integer(0) != 0);
  std::vector<Value> results = run(true);
  const std::vector<Value> others = run(false);
  for (size_t i = 0; i < results.size(); ++i) {
    const Var if_true = tensor_of(results[i]);
    const Var if_false = tensor_of(others.at(i));
    if (if_true.shape() != if_false.shape())
      fail("its branches give different shapes, and the data chooses between them");
    results[i].items = {where(reshape(call.input(0), {}), if_true, if_false)};
  }
  return results;
}

/// What a loop's steps give beside the values that they carry.
class ScanOutputs {
 public:
  void add(std::span<const Value> step) {
    items_.resize(step.size());
    for (size_t i = 0; i < step.size(); ++i) {
      items_[i].type = step[i].type;
      items_[i].items.push_back(tensor_of(step[i]));
    }
  }

  std::vector<Value> after(std::vector<Value> carried) const {
    for (const Value& each : items_) carried.push_back({{stack(each.items, 0)}, each.type});
    return carried;
  }

 private:
  std::vector<Value> items_;
};

Results loop(Call& call) {
  Builder& builder = call.builder();
  const int64_t most = call.has_input(0) ? call.fixed_integer(0) : INT64_MAX;
  bool goes_on = !call.has_input(1) || call.fixed_integer(1) != 0;
  std::vector<Value> carried;
  for (size_t i = 2; i < call.input_count(); ++i) carried.push_back(call.value(i));
  ScanOutputs scanned;
  for (int64_t step = 0; step < most && goes_on; ++step) {
    require_steps(step + 1);
    std::vector<Value> inputs = {{{full(builder, DType::I64, {}, static_cast<double>(step))}, ElementType::Int64},
                                 {{full(builder, DType::Bool, {}, 1)}, ElementType::Bool}};
    std::ranges::copy(carried, std::back_inserter(inputs));
    const std::vector<Value> outputs = call.scope().run_subgraph(subgraph(call, "body"), inputs);
    if (outputs.size() <= carried.size()) fail("its body has too few outputs");
    const std::optional<double> condition = tensor_of(outputs[0]).scalar();
    if (!condition && call.has_input(1)) fail("ends by the data, but the NPU needs a fixed number of steps");
    goes_on = !call.has_input(1) || condition != 0.0;
    std::copy_n(outputs.begin() + 1, carried.size(), carried.begin());
    scanned.add(std::span(outputs).subspan(1 + carried.size()));
  }
  call.ignore({"body"});
  return scanned.after(carried);
}

Results scan(Call& call) {
  const auto sequences = static_cast<size_t>(call.positive("num_scan_inputs"));
  if (call.opset() < 9 || sequences > call.input_count()) fail("its inputs do not fit num_scan_inputs");
  for (const char* name : {"scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"}) {
    const Ints given = call.integers(name);
    if (given != Ints(given.size(), 0)) fail("hexcast scans only forwards along the first axis, but it has {}", name);
  }
  std::vector<Value> carried;
  while (carried.size() < call.input_count() - sequences) carried.push_back(call.value(carried.size()));
  const int64_t steps = call.input(carried.size()).size(0);
  require_steps(steps);
  ScanOutputs scanned;
  for (int64_t step = 0; step < steps; ++step) {
    std::vector<Value> inputs = carried;
    for (size_t i = carried.size(); i < call.input_count(); ++i)
      inputs.push_back({{select(call.input(i), 0, step)}, call.value(i).type});
    const std::vector<Value> outputs = call.scope().run_subgraph(subgraph(call, "body"), inputs);
    if (outputs.size() < carried.size()) fail("its body has too few outputs");
    std::copy_n(outputs.begin(), carried.size(), carried.begin());
    scanned.add(std::span(outputs).subspan(carried.size()));
  }
  return scanned.after(carried);
}

Value as_sequence(Call& call, Vars items) { return {std::move(items), call.value(0).type, true}; }

/// Resolves a position that may count from the end, and that must be below `end`.
int64_t position_in(const Vars& items, int64_t given, int64_t end) {
  const int64_t position = given < 0 ? given + std::ssize(items) : given;
  if (position < 0 || position >= end) fail("a sequence of {} has no position {}", items.size(), given);
  return position;
}

Results split_to_sequence(Call& call) {
  const Var x = call.input(0);
  const int64_t axis = call.axis(0);
  const bool drops_axis = !call.flag("keepdims", true) && !call.has_input(1);
  if (call.has_input(1) && call.input(1).rank() > 0)
    return as_sequence(call, split_by(x, axis, call.fixed_integers(1)));
  const int64_t most = std::clamp<int64_t>(call.has_input(1) ? call.fixed_integer(1) : 1, 1, kMostElements);
  require_steps(divide_up(x.size(axis), most));
  Vars parts;
  for (int64_t begin = 0; begin < x.size(axis); begin += most) {
    const Var part = narrow(x, axis, begin, std::min(most, x.size(axis) - begin));
    parts.push_back(drops_axis ? squeeze(part, axis) : part);
  }
  return as_sequence(call, parts);
}

Results sequence_at(Call& call) {
  const Vars items = call.sequence(0);
  return items[position_in(items, call.fixed_integer(1), std::ssize(items))];
}

Results sequence_insert(Call& call) {
  Vars items = call.sequence(0);
  const int64_t size = std::ssize(items);
  require_steps(size + 1);
  const int64_t position = call.has_input(2) ? position_in(items, call.fixed_integer(2), size + 1) : size;
  items.insert(items.begin() + position, call.input(1));
  return Value{items, call.value(1).type, true};
}

Results sequence_erase(Call& call) {
  Vars items = call.sequence(0);
  items.erase(items.begin() + position_in(items, call.has_input(1) ? call.fixed_integer(1) : -1, std::ssize(items)));
  return as_sequence(call, items);
}

Results empty_sequence(Call& call) {
  call.ignore({"dtype"});
  return Value{{}, ElementType::Float, true};
}

Results concat_sequence(Call& call) {
  const int64_t axis = call.integer("axis");
  return call.flag("new_axis") ? stack(call.sequence(0), axis) : concat(call.sequence(0), axis);
}

Results has_element(Call& call) {
  call.ignore_input(0);
  return full(call.builder(), DType::Bool, {}, call.has_input(0) ? 1 : 0);
}

}  // namespace

Operators control_operators() {
  return {
      {"Identity Optional OptionalGetElement", [](Call& call) { return call.value(0); }},
      {"OptionalHasElement", has_element},
      {"If", branch},
      {"Loop", loop},
      {"Scan", scan},
      {"SequenceConstruct", [](Call& call) { return as_sequence(call, call.all_inputs()); }},
      {"SequenceEmpty", empty_sequence},
      {"SplitToSequence", split_to_sequence},
      {"SequenceAt", sequence_at},
      {"SequenceInsert", sequence_insert},
      {"SequenceErase", sequence_erase},
      {"SequenceLength",
       [](Call& call) { return full(call.builder(), DType::I64, {}, static_cast<double>(call.sequence(0).size())); }},
      {"ConcatFromSequence", concat_sequence},
  };
}

}  // namespace hexcast::onnx
