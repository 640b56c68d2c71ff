#include "hexcast/pipeline/repair.h"

#include <chrono>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/background_task.h"
#include "hexcast/base/error.h"
#include "hexcast/base/parallel.h"
#include "hexcast/compiler/conversions.h"
#include "hexcast/compiler/prefix.h"
#include "hexcast/emit/onnx.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;
using Repairs = std::vector<quant::Repair>;

ir::Method repaired_method(ir::Method method, const Repairs& repairs) {
  method.graph = with_repairs(method.graph, repairs);
  return method;
}

void compile_into(Compiled& compiled, const compiler::Options& options) {
  compiled.module = compiler::compile({{compiled.model}}, with_form_of(options, compiled.repairs));
  compiled.program = emit::program_to_check(compiled.module, options);
}

/// A compiled model, or why there is none.
struct Attempt {
  Compiled compiled;
  std::exception_ptr failure = nullptr;
  /// The test's excess for each sample.
  std::vector<double> excesses = {};

  bool is_clean() const { return !failure && std::ranges::max(excesses) <= 1; }
  size_t worst_sample() const { return std::ranges::max_element(excesses) - excesses.begin(); }
};

Attempt try_to_compile(const ir::Method& model, const compiler::Options& options, const Repairs& repairs) {
  Attempt result = {{.model = repaired_method(model, repairs), .repairs = repairs}};
  result.failure = repairable_failure_of(options, [&] { compile_into(result.compiled, options); });
  return result;
}

/// The compiler and the host engine each hold a copy of the weights, so a large model takes them in turn.
bool compiles_in_background(const Graph& graph) {
  constexpr int64_t kMostWeights = 100'000'000;
  int64_t weights = 0;
  for (const Value& value : graph.values) weights += value.data ? value.data->size() : 0;
  // The passes are shown in their order, and on the caller's thread.
  return weights <= kMostWeights && thread_count() > 1 && !context().on_pass;
}

/// Returns the names of the node, of its inputs' producers and of its readers. Qualcomm's compiler may have fused them.
std::vector<std::string> with_neighbours(const Graph& graph, const Node& node) {
  const Uses uses(graph);
  std::vector<std::string> names = {graph.values[node.outputs[0]].name};
  for (const ValueId id : node.inputs) {
    const Node* producer = uses.producer(id);
    while (producer != nullptr && producer->traits().only_converts) producer = uses.producer(producer->inputs[0]);
    if (producer != nullptr) names.push_back(graph.values[producer->outputs[0]].name);
  }
  for (const Node* reader : uses.readers(node.outputs[0])) {
    while (reader != nullptr && reader->traits().only_converts) reader = uses.sole_reader(reader->outputs[0]);
    if (reader != nullptr) names.push_back(graph.values[reader->outputs[0]].name);
  }
  return names;
}

class Repairer {
 public:
  Repairer(const ir::Method& model, compiler::Options options, const Repairs& known, const NpuTest& test,
           const RunProgram& run)
      : model_(model), options_(std::move(options)), known_(known), test_(test), run_(run) {}

  Compiled run(Attempt first) {
    constexpr int kMostRounds = 40;
    Attempt current = tested(std::move(first));
    for (int round = 0; round < kMostRounds && !current.is_clean(); ++round) {
      const std::optional<Blame> blame = find_blame(current);
      if (blame && blame->is_ours) problems_.emplace_back(kOurBug);
      const Node* node = blame ? unrepaired_node(current.compiled.model.graph, *blame) : nullptr;
      if (node == nullptr) break;
      Suspect& suspect = suspect_for(*node, current);
      if (std::optional<Attempt> other = suspects_.size() == 1 && round == 0 ? in_other_form(current) : std::nullopt) {
        suspect.repair = other->compiled.repairs.back();
        current = std::move(*other);
        break;
      }
      const bool has_repair = escalate(suspect);
      current = attempt(all_repairs());
      if (!has_repair) break;
    }
    if (current.failure) std::rethrow_exception(current.failure);
    if (current.is_clean()) drop_needless_repairs(current);
    return finish(std::move(current));
  }

 private:
  static constexpr const char* kOurBug =
      "a bug in hexcast: the graph that it gives to Qualcomm's compiler computes other outputs; please report it";

  struct Suspect {
    const Node* node;
    std::string symptom;
    size_t sample;
    /// The repairs that are still to be tried, the cheapest first.
    Repairs untried;
    std::optional<quant::Repair> repair = std::nullopt;
  };

  Attempt attempt(const Repairs& repairs) const { return tested(try_to_compile(model_, options_, repairs)); }

  Attempt tested(Attempt result) const {
    Compiled& compiled = result.compiled;
    if (!result.failure) {
      result.failure = repairable_failure_of(options_, [&] {
        compiled.outputs = run_(compiled.program, test_.samples());
        result.excesses = test_.excesses(compiled.outputs);
      });
    }
    if (result.failure && !is_runnable(compiled.repairs)) std::rethrow_exception(result.failure);
    return result;
  }

  bool is_runnable(const Repairs& repairs) const {
    if (!options_.chip.has_fp16 && !model_.graph.is_quantized()) return false;
    const compiler::Coverage coverage = compiler::check(with_repairs(model_.graph, repairs), options_);
    return coverage.refused.empty() && (options_.settings.allow_fallback || coverage.on_cpu.empty());
  }

  std::optional<Blame> find_blame(const Attempt& failed) {
    const Graph& graph = failed.compiled.model.graph;
    if (failed.failure) return blame_failure(graph, with_form_of(options_, failed.compiled.repairs), test_, run_);
    // Tuning must not choose another form from now on.
    options_.form = failed.compiled.module.methods.front().kept.form.name;
    return blame_wrong_result(graph, options_, test_, failed.worst_sample(), run_);
  }

  /// Maps a blame in the repaired graph to the model's own node. In the repaired graph, the conversion after a repaired
  /// node carries that node's name.
  const Node* unrepaired_node(const Graph& repaired, const Blame& blame) const {
    const Node* blamed = blamed_node(repaired, blame);
    if (blamed == nullptr) return nullptr;
    const Node* reader = Uses(repaired).sole_reader(blamed->outputs[0]);
    for (const Node* named : {blamed, reader != nullptr ? reader : blamed}) {
      for (const Node& node : model_.graph.nodes) {
        const bool has_name = model_.graph.values[node.outputs[0]].name == repaired.values[named->outputs[0]].name;
        if (has_name && node.op == blamed->op) return &node;
      }
    }
    return nullptr;
  }

  Suspect& suspect_for(const Node& node, const Attempt& failed) {
    const auto known = std::ranges::find(suspects_, &node, &Suspect::node);
    if (known != suspects_.end()) return *known;
    const Graph& graph = model_.graph;
    const std::vector<std::string> alone = {graph.values[node.outputs[0]].name};
    const auto has_encoding = [](const Type& type) { return type.encoding.has_value(); };
    const bool is_quantized =
        std::ranges::any_of(graph.types(node.inputs), has_encoding) || has_encoding(graph.type(node.outputs[0]));
    Repairs repairs = {{alone, "cpu"}, {with_neighbours(graph, node), "cpu"}};
    if (is_quantized && options_.chip.has_fp16) repairs.insert(repairs.begin(), {alone, "fp16"});

    if (failed.failure) return suspects_.emplace_back(&node, "Qualcomm's compiler or the NPU fails on it", 0, repairs);
    const size_t sample = failed.worst_sample();
    const double sqnr_db = test_.sqnr_db(sample, failed.compiled.outputs[sample]);
    return suspects_.emplace_back(
        &node, format("the NPU computes it wrongly, which leaves a sample {}", analysis::describe_sqnr(sqnr_db)),
        sample, repairs);
  }

  /// Tries the other forms of the graph, except a lower optimization level and views of the outputs, which can be slow.
  std::optional<Attempt> in_other_form(const Attempt& failed) const {
    const auto lowered_in = [&](const Repairs& repairs) {
      std::vector<Op> ops;
      const compiler::Options options = with_form_of(options_, repairs);
      for (const Node& node : compiler::place_as_compiled(failed.compiled.model.graph, options).graph.nodes)
        ops.push_back(node.op);
      return std::pair(ops, compiler::form_for(options).output_block);
    };
    std::vector tried = {lowered_in(known_)};
    for (const compiler::Form& form : compiler::forms_to_try()) {
      if (form.optimization_level < compiler::Form().optimization_level || form.views_outputs()) continue;
      Repairs repairs = known_;
      repairs.push_back({{}, std::string(form.name)});
      auto lowered = lowered_in(repairs);
      if (std::ranges::count(tried, lowered) > 0) continue;
      tried.push_back(std::move(lowered));
      if (Attempt other = attempt(repairs); other.is_clean()) return other;
    }
    return std::nullopt;
  }

  Repairs all_repairs() const {
    Repairs repairs = known_;
    for (const Suspect& suspect : suspects_) {
      if (suspect.repair) repairs.push_back(*suspect.repair);
    }
    return repairs;
  }

  /// Gives the suspect its next repair. If none is left, clears its repair and returns false.
  bool escalate(Suspect& suspect) const {
    while (!suspect.untried.empty()) {
      suspect.repair = suspect.untried.front();
      suspect.untried.erase(suspect.untried.begin());
      if (is_runnable(all_repairs())) return true;
    }
    suspect.repair.reset();
    return false;
  }

  /// A later repair may have removed the cause for which an earlier node was blamed.
  void drop_needless_repairs(Attempt& current) {
    for (size_t i = 0; i + 1 < suspects_.size();) {
      const std::optional<quant::Repair> repair = std::exchange(suspects_[i].repair, std::nullopt);
      if (Attempt without = attempt(all_repairs()); without.is_clean()) {
        current = std::move(without);
        suspects_.erase(suspects_.begin() + static_cast<ptrdiff_t>(i));
      } else {
        suspects_[i++].repair = repair;
      }
    }
  }

  Compiled finish(Attempt last) {
    // A model that is this close is right, whatever keeps it from being closer.
    constexpr double kRightDb = 30;
    const size_t sample = last.worst_sample();
    const bool is_wrong = !last.is_clean() && test_.sqnr_db(sample, last.compiled.outputs[sample]) < kRightDb;
    Compiled compiled = std::move(last.compiled);
    compiled.problems = problems_;
    for (const Suspect& suspect : suspects_) {
      const Node& node = *suspect.node;
      compiled.faults.push_back({model_.graph.values[node.outputs[0]].name, node.origin->note(suspect.symptom),
                                 suspect.repair ? suspect.repair->use : ""});
      compiled.cases.push_back(
          make_minimal_case(model_.graph, node, test_.samples().read(suspect.sample), options_, run_));
      if (!suspect.repair && is_wrong) compiled.problems.push_back(compiled.faults.back().describe());
    }
    return compiled;
  }

  const ir::Method& model_;
  compiler::Options options_;
  const Repairs& known_;
  const NpuTest& test_;
  const RunProgram& run_;
  std::vector<Suspect> suspects_;
  std::vector<std::string> problems_;
};

}  // namespace

std::exception_ptr repairable_failure_of(const compiler::Options& options, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  try {
    work();
    return nullptr;
  } catch (const Error&) {
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    if (waited.count() >= options.qnn.timeout_seconds) throw;
    return std::current_exception();
  }
}

compiler::Options with_form_of(compiler::Options options, const Repairs& repairs) {
  for (const quant::Repair& repair : repairs) {
    if (repair.tensors.empty()) options.form = repair.use;
  }
  return options;
}

Graph with_repairs(const Graph& graph, const Repairs& repairs) {
  std::map<std::string, Unit> units;
  for (const quant::Repair& repair : repairs) {
    for (const std::string& tensor : repair.tensors)
      units[tensor] = std::max(units[tensor], repair.use == "cpu" ? Unit::Cpu : Unit::Fp16);
  }
  if (units.empty()) return graph;
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const auto unit = units.find(graph.values[node.outputs[0]].name);
    if (unit == units.end()) return {};
    inputs[0].builder().set_placement(unit->second);
    return compiler::compute_in_floats(graph, node, inputs);
  });
}

Compiled compile_and_repair(const ir::Method& model, const compiler::Options& options, const Repairs& known,
                            const MakeTest& make_test, const RunProgram& run) {
  Attempt first;
  const auto compile = [&] { first = try_to_compile(model, options, known); };
  std::optional<BackgroundTask> compiler;
  if (compiles_in_background(model.graph)) compiler.emplace(compile);
  const std::optional<NpuTest> test = make_test();
  compiler ? compiler->wait() : compile();
  if (test) return Repairer(model, options, known, *test, run).run(std::move(first));
  if (first.failure) std::rethrow_exception(first.failure);
  return std::move(first.compiled);
}

}  // namespace hexcast::pipeline
