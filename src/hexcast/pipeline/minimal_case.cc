#include "hexcast/pipeline/minimal_case.h"

#include <map>
#include <random>

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/emit/pte.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/pipeline/model.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;

/// Returns the guilty node and its producers up to `depth`. With a depth above 1, it adds the node's only reader.
std::set<const Node*> nodes_around(const Uses& uses, const Node& guilty, int depth) {
  std::set<const Node*> nodes = {&guilty};
  for (int level = 0; level < depth; ++level) {
    for (const Node* node : std::set(nodes)) {
      for (const ValueId id : node->inputs) {
        if (uses.producer(id) != nullptr) nodes.insert(uses.producer(id));
      }
    }
  }
  const Node* reader = uses.sole_reader(guilty.outputs[0]);
  if (depth > 1 && reader != nullptr) nodes.insert(reader);
  return nodes;
}

/// Rounds to two significant digits, towards zero, so that an index stays valid.
double to_two_digits(double value) {
  if (value == 0) return 0;
  const double unit = std::pow(10, std::floor(std::log10(std::abs(value))) - 1);
  return std::trunc(value / unit) * unit;
}

/// Draws random values over the range of the given ones, including its ends and zero. Every second value is small.
Tensor random_like(const Tensor& given, std::minstd_rand& random) {
  const std::vector<double> values = given.to_vector<double>();
  Range range = {kInfinity, -kInfinity};
  for (const double value : values) {
    if (std::isfinite(value)) range = hull(range, {to_two_digits(value), to_two_digits(value)});
  }
  if (range.min > range.max) return given;
  const std::array ends = {range.min, range.max, std::clamp(0.0, range.min, range.max)};
  std::vector<double> drawn(values.size());
  for (size_t i = 0; i < drawn.size(); ++i) {
    const double anywhere = std::uniform_real_distribution(range.min, range.max)(random);
    const double small = ends[2] + (anywhere - ends[2]) * std::exp(-std::uniform_real_distribution(0.0, 8.0)(random));
    drawn[i] = i % 16 < ends.size() ? ends.at(i % 16) : (i % 2 == 0 ? anywhere : small);
    if (!is_float(given.dtype())) drawn[i] = std::rint(drawn[i]);
  }
  return Tensor::of(given.shape(), drawn).to(given.dtype());
}

bool is_one_number(const Tensor& constant) {
  const std::vector<double> values = constant.to_vector<double>();
  return std::ranges::adjacent_find(values, std::not_equal_to{}) == values.end();
}

MinimalCase extract(const Graph& graph, const std::set<const Node*>& nodes, const Tensors& sample) {
  std::minstd_rand random;
  Builder builder;
  std::map<ValueId, Var> vars;
  std::vector<ValueId> sources;
  const auto var_of = [&](ValueId id) {
    if (vars.contains(id)) return vars.at(id);
    const Value& value = graph.values[id];
    if (value.data) {
      const Tensor data = is_one_number(*value.data) ? *value.data : random_like(*value.data, random);
      return vars.emplace(id, builder.add_value({"", value.type, data})).first->second;
    }
    const Var input = builder.input(format("input_{}", sources.size()), {value.type.dtype, value.type.shape});
    sources.push_back(id);
    return vars.emplace(id, requantize(input, value.type.encoding)).first->second;
  };
  Vars results;
  for (const Node* node : nodes) {
    Vars inputs;
    for (const ValueId id : node->inputs) inputs.push_back(var_of(id));
    builder.set_origin(std::make_shared<Origin>(Origin{.op = node->origin->op}), node->placement);
    results = builder.add_node(node->op, inputs);
    builder.set_encoding(results[0], graph.type(node->outputs[0]).encoding);
    for (size_t i = 0; i < results.size(); ++i) vars.emplace(node->outputs[i], results[i]);
  }
  MinimalCase made = {builder.finish(results), {}};
  for (const Tensor& value : analysis::plain_engine(with_outputs(graph, sources)).run(sample))
    made.inputs.push_back(random_like(value, random));
  return made;
}

bool shows_fault(const MinimalCase& made, const compiler::Options& options, const RunProgram& run) {
  const quant::Samples samples = {1, [&](size_t) { return made.inputs; }};
  std::optional<NpuTest> test;
  try {
    test = NpuTest::of_graph(made.graph, samples);
    const pte::Program program = emit::to_pte(compiler::compile({{{made.graph}}}, options), options);
    return test->excess(0, run(program, samples).at(0)) > 1;
  } catch (const Error&) {
    // Only a failure of Qualcomm's libraries counts, and not one of the host engine on random inputs.
    return test.has_value();
  }
}

}  // namespace

MinimalCase make_minimal_case(const Graph& graph, const Node& guilty, const Tensors& sample,
                              const compiler::Options& options, const RunProgram& run) {
  const ContextScope quiet(without_progress());
  const compiler::Options plain = {.chip = options.chip,
                                   .qnn = options.qnn,
                                   .runtime = options.runtime,
                                   .workarounds = options.workarounds,
                                   .form = options.form};
  const Uses uses(graph);
  for (const int depth : {0, 1, 2, 4}) {
    MinimalCase made = extract(graph, nodes_around(uses, guilty, depth), sample);
    made.is_reproduced = shows_fault(made, plain, run);
    if (made.is_reproduced) return made;
  }
  return extract(graph, nodes_around(uses, guilty, 1), sample);
}

}  // namespace hexcast::pipeline
