// Higher-order operators. The NPU cannot branch, so both sides of a branch run, and every loop is unrolled.

#include "hexcast/aten/interpreter.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/ir/reference.h"

namespace hexcast::aten {
namespace {

using torch::Argument;
using Kind = Argument::Kind;

constexpr int64_t kMostIterations = 4096;

/// What the constants alone say of a condition.
struct Truth {
  std::optional<bool> value;
  /// Whether constants could make the condition false, or true, whatever the input is.
  bool can_force_false = false;
  bool can_force_true = false;

  Truth negated() const { return {value ? std::optional(!*value) : std::nullopt, can_force_true, can_force_false}; }
};

Truth both(const Truth& a, const Truth& b) {
  Truth result = {std::nullopt, a.can_force_false || b.can_force_false, a.can_force_true && b.can_force_true};
  if (a.value == true && b.value == true) result.value = true;
  if (a.value == false || b.value == false) result.value = false;
  return result;
}

/// Returns what the constants say of the condition `x`, a tensor with one element.
Truth truth_of(Var x) {
  if (const std::optional<Tensor> value = try_evaluate(x)) return {value->to_vector<double>().at(0) != 0, true, true};
  if (x.producer() == nullptr || x.operand(0).dtype() != DType::Bool || element_count(x.operand(0).shape()) != 1)
    return {};
  if (x.made_by<ir::Reshape>() != nullptr || x.made_by<ir::Cast>() != nullptr) return truth_of(x.operand(0));
  if (x.is_made_by(ir::kNot)) return truth_of(x.operand(0)).negated();
  if (x.is_made_by(ir::kAnd) || x.is_made_by(ir::kMul)) return both(truth_of(x.operand(0)), truth_of(x.operand(1)));
  if (x.is_made_by(ir::kOr)) return both(truth_of(x.operand(0)).negated(), truth_of(x.operand(1)).negated()).negated();
  return {};
}

/// Folds `x` to a constant if it can. Without this, each iteration would evaluate all earlier ones again.
Var folded(Var x) {
  const std::optional<Tensor> value = x.is_constant() ? std::nullopt : try_evaluate(x);
  return value ? x.builder().constant(*value) : x;
}

Var as_condition(Var x) { return reshape(cast(x, DType::Bool), {}); }

Var choose(Var condition, Var if_true, Var if_false) {
  if (if_true.shape() != if_false.shape()) fail("needs tensors of equal shapes, whichever way its condition goes");
  return if_true == if_false ? if_true : where(condition, if_true, if_false);
}

}  // namespace

bool Interpreter::run_control_flow(const torch::Node& node, const std::string& name) {
  if (name.starts_with("higher_order.wrap_")) {
    run_region(node);
  } else if (name == "higher_order.cond") {
    run_cond(node);
  } else if (name == "higher_order.while_loop") {
    run_while_loop(node);
  } else if (name == "higher_order.scan" || name == "higher_order.map_impl") {
    run_scan(node, name == "higher_order.scan");
  } else {
    return false;
  }
  return true;
}

Interpreter::Variables Interpreter::run_body(const Argument& body, const Vars& values,
                                             const std::vector<Argument>& operands) {
  check_interrupt();
  if (!body.graph || values.size() + operands.size() != body.graph->inputs.size())
    fail("its body does not fit its operands");
  Interpreter inner(*body.graph, builder_, failures_);
  for (size_t i = 0; i < values.size(); ++i) inner.define(body.graph->inputs[i].text, values[i]);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Argument& operand = operands[i].kind == Kind::Symbol ? symbol(operands[i].text) : operands[i];
    const std::string& name = body.graph->inputs[values.size() + i].text;
    if (operand.kind == Kind::Tensor) inner.share(name, *this, operand.text);
    inner.symbols_[name] = operand.kind == Kind::Tensor ? Argument::tensor(name) : operand;
  }
  inner.run();
  Variables results;
  for (const Argument& output : flat_arguments(body.graph->outputs)) {
    results.push_back(output.kind == Kind::Tensor ? inner.variable(output.text) : nullptr);
  }
  return results;
}

Vars Interpreter::evaluate_body(const Argument& body, const Vars& values, const std::vector<Argument>& operands) {
  Vars results;
  for (const std::shared_ptr<Variable>& result : run_body(body, values, operands)) {
    if (result == nullptr) fail("its body gives a Python value; return tensors from it");
    results.push_back(result->read());
  }
  builder_.set_origin(origin_);
  return results;
}

Vars Interpreter::tensors(const Argument& list) {
  Vars vars;
  for (const Argument& item : flat_arguments({list})) {
    if (item.kind != Kind::Tensor) fail("carries a Python number; carry a tensor instead");
    vars.push_back(tensor(item.text));
  }
  return vars;
}

void Interpreter::define_results(const torch::Node& node, const Vars& results) {
  const std::vector<Argument> outputs = flat_arguments(node.outputs);
  if (outputs.size() > results.size()) fail("its body does not fit its results");
  for (size_t i = 0; i < outputs.size(); ++i) define(outputs[i].text, results[i]);
}

/// Inlines a no_grad or autocast region. no_grad changes no value, and autocast only lowers the precision, which
/// hexcast chooses itself.
void Interpreter::run_region(const torch::Node& node) {
  const auto body = std::ranges::find(node.inputs, Kind::Graph, [](const auto& input) { return input.value.kind; });
  if (body == node.inputs.end()) fail("has no body");
  const Variables results = run_body(body->value, {}, arguments_from(node, body - node.inputs.begin() + 1));
  const std::vector<Argument> outputs = flat_arguments(node.outputs);
  for (size_t i = 0; i < std::min(outputs.size(), results.size()); ++i) {
    if (results[i] != nullptr) variables_[outputs[i].text] = results[i];
  }
}

void Interpreter::run_cond(const torch::Node& node) {
  if (node.inputs.size() < 3) fail("lacks its branches");
  const torch::Node test = {node.target, {{"predicate", node.inputs[0].value}}, {}};
  const Var predicate = as_condition(Call(test, *this).self());
  const auto branch = [&](bool taken) {
    return evaluate_body(node.inputs[taken ? 1 : 2].value, {}, arguments_from(node, 3));
  };
  if (const std::optional<bool> known = truth_of(predicate).value) return define_results(node, branch(*known));
  Vars results = branch(true);
  const Vars if_false = branch(false);
  if (results.size() != if_false.size()) fail("its branches do not fit each other");
  for (size_t i = 0; i < results.size(); ++i) results[i] = choose(predicate, results[i], if_false[i]);
  define_results(node, results);
}

/// Once the input's values have ended the loop, the remaining iterations leave the results unchanged. Only the
/// constants among the carried values, such as a counter, go on changing, until they end the loop for every input.
void Interpreter::run_while_loop(const torch::Node& node) {
  if (node.inputs.size() < 3) fail("lacks its body");
  const std::vector<Argument> operands = arguments_from(node, 3);
  Vars carried = tensors(node.inputs[2].value);
  Vars results = carried;
  std::optional<Var> is_running;
  for (int64_t iteration = 0;; ++iteration) {
    const Vars conditions = evaluate_body(node.inputs[0].value, carried, operands);
    if (conditions.size() != 1) fail("its condition is not one tensor");
    const Var condition = as_condition(conditions[0]);
    const Truth truth = truth_of(condition);
    if (truth.value == false) break;
    if (!truth.can_force_false) {
      fail(
          "ends only when the input's values say so, and the NPU needs a bound; carry a counter that starts at a "
          "constant, and add `& (counter < limit)` to the condition");
    }
    if (iteration == kMostIterations)
      fail("may run more than {} times, which is too many to unroll; give it a smaller limit", kMostIterations);
    if (!truth.value) is_running = is_running ? apply(ir::kAnd, *is_running, condition) : condition;

    const Vars next = evaluate_body(node.inputs[1].value, carried, operands);
    if (next.size() != carried.size()) fail("its body does not fit its operands");
    for (size_t i = 0; i < next.size(); ++i) {
      const Var value = folded(next[i]);
      results[i] = is_running ? choose(*is_running, value, results[i]) : value;
      carried[i] = value.depends_on_input() ? results[i] : value;
    }
  }
  define_results(node, results);
}

/// A map is a scan that carries nothing.
void Interpreter::run_scan(const torch::Node& node, bool has_carry) {
  const size_t sequences_at = has_carry ? 2 : 1;
  if (node.inputs.size() <= sequences_at) fail("lacks its body");
  Vars carried = has_carry ? tensors(node.inputs[1].value) : Vars();
  const Vars sequences = tensors(node.inputs[sequences_at].value);
  const int64_t length = sequences.empty() ? 0 : sequences[0].size(0);
  if (length == 0) fail("has nothing to loop over");
  if (length > kMostIterations)
    fail("runs {} times, and hexcast unrolls at most {}; pass the sequence in shorter pieces", length, kMostIterations);

  std::vector<Vars> rows;
  for (int64_t step = 0; step < length; ++step) {
    Vars values = carried;
    for (const Var sequence : sequences) values.push_back(select(sequence, 0, step));
    const Vars next = evaluate_body(node.inputs[0].value, values, arguments_from(node, sequences_at + 1));
    if (next.size() < carried.size()) fail("its body does not fit its operands");
    for (size_t i = 0; i < carried.size(); ++i) carried[i] = folded(next[i]);
    rows.resize(next.size() - carried.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(next[carried.size() + i]);
  }
  for (const Vars& each : rows) carried.push_back(stack(each, 0));
  define_results(node, carried);
}

}  // namespace hexcast::aten
