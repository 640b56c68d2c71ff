#pragma once

#include "hexcast/analysis/report.h"
#include "hexcast/pipeline/repair.h"
#include "hexcast/pipeline/test_samples.h"

namespace hexcast::pipeline {

/// Where the right answers come from, if not from the graph as imported.
struct Reference {
  /// A phrase for messages, such as "your module".
  std::string name = {};
  /// This function may return nothing for a sample, which the graph as imported then answers.
  std::function<std::optional<Tensors>(size_t sample, const Tensors& inputs)> outputs = nullptr;
};

inline constexpr const char* kTop1 = "top-1";
inline constexpr const char* kImportedGraph = "the graph as imported";

struct CheckOptions {
  analysis::Requirement requirement = analysis::kFloor;
  std::vector<search::Scorer> scorers = {};
  Reference reference = {};
  Effort effort = {};
  /// Where the compiled model runs: "emulator", or a device.
  std::string compiled_on = "emulator";
};

/// A report with its verdict, and how far the model is from its requirement.
struct Checked {
  analysis::Report report;
  /// What more precision would have to gain, in dB. It is not positive if the figures are good enough.
  double shortfall_db = 0;
  /// Whether the figures are good enough on the host engine.
  bool is_met_on_host = false;
  /// Whether the figures miss even the floor on the host engine.
  bool is_ruined = false;
};

/// Decides whether the forms of a model are right. It takes the answers from a reference that no pass has touched, and
/// checks the passes and the samples once.
class Checker {
 public:
  Checker(const Model& model, Dataset dataset, CheckOptions options);

  const search::Judge& judge() const { return *judge_; }
  const analysis::Requirement& requirement() const { return options_.requirement; }
  /// Whether a top-1 or a metric is a target.
  bool aims_at_score() const;

  /// Runs a quantized graph on the host engine, or a float graph as if it were in fp16.
  search::Results run_on_host(const ir::Graph& graph) const;
  /// Returns the test for the compiled model, or nothing if that model runs on no sample.
  std::optional<NpuTest> npu_test(const ir::Graph& graph, const search::Results& on_host) const;
  /// `host_form` names what ran on the host engine. Without `compiled`, nothing was compiled.
  Checked check(const std::string& host_form, const search::Results& on_host, const Compiled* compiled) const;

 private:
  void survey_samples(const ir::Graph& graph, std::vector<search::TestSample>& tests);
  void survey_answers(const std::vector<search::TestSample>& tests);
  void survey_state(const ir::Graph& graph, size_t call_count);
  void find_answers(const Model& model, std::vector<search::TestSample>& tests) const;
  double add_misses(const search::Results& results, const analysis::Comparison& shown,
                    analysis::Verdict& verdict) const;
  void add_scores(const std::string& form, const std::vector<std::vector<search::Score>>& scores, bool only_compiled,
                  analysis::Report& report) const;
  double add_compiled(const std::string& host_form, const search::Results& on_host, const search::Results& results,
                      analysis::Report& report) const;
  void describe_results(const search::Results& results, bool has_run_compiled, analysis::Verdict& verdict) const;

  Dataset dataset_;
  CheckOptions options_;
  bool has_quantized_reference_;
  /// The part of the verdict that holds for every form of the model.
  analysis::Verdict verdict_;
  std::optional<search::Judge> judge_;
};

/// Adds what compiling found: the nodes on the CPU, the NPU's faults, and that the file was not run if it was not.
void add_findings(const Compiled& compiled, analysis::Verdict& verdict);

}  // namespace hexcast::pipeline
