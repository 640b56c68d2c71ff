#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/analysis/profile.h"
#include "hexcast/analysis/report.h"
#include "hexcast/api/options.h"
#include "hexcast/base/context.h"
#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/ir/note.h"

// The public library: one function for each command. They throw Error for bad input or a failed step, and print
// nothing; the Context (base/context.h) of the calling thread receives their progress and warnings. A model that was
// written but not shown to be right is no Error: ask `has_passed` of the verdict in the result's report.

namespace hexcast {

/// What the scheme "auto" found.
struct SearchResult {
  /// It gives the same model again.
  Path recipe;
  AccuracyTarget target;
  /// Whether the verdict is a pass.
  bool is_met = false;
  /// On the host engine. The drop is in the target's unit.
  size_t sample_count = 0;
  double sqnr_db = 0;
  double drop = 0;
  /// How many layers have each scheme, and how many conversions lie between unlike ones.
  std::map<std::string, size_t> layers = {};
  size_t conversion_count = 0;
  /// If the target is out of reach: the layers in the way, the worst first.
  std::vector<analysis::Layer> obstacles = {};
};

struct QuantizeResult {
  Path quantized;
  uint64_t size = 0;
  std::string scheme;
  size_t sample_count = 0;
  std::optional<SearchResult> search = std::nullopt;
  /// Empty unless there was a search or a repair.
  Path recipe = {};
  /// With the verdict. In a BuildResult it is empty, as that has one report for all.
  std::optional<analysis::Report> report = std::nullopt;
  /// With a scheme under 8 bits: the number of layers for each bit width, as the most sensitive ones keep 8.
  std::map<int, size_t> layers_by_bits = {};
};

QuantizeResult quantize(const QuantizeOptions& options);

/// The compiler's figures for one inference. Nothing ran.
struct CostEstimate {
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  std::optional<uint64_t> microseconds = std::nullopt;
};

/// One form of the model that tuning compiled.
struct TuningTrial {
  std::string form;
  /// Empty if the compiler failed on it.
  std::optional<CostEstimate> estimate;
  bool is_kept = false;
};

struct CompileResult {
  /// The compiled file, in whichever format. `size` also counts the `other_files`.
  Path pte;
  Path svg;
  uint64_t size = 0;
  std::string chip;
  /// The oldest QNN runtime that loads the file; empty if it has no delegate.
  std::string oldest_runtime;
  size_t node_count = 0;
  size_t delegate_count = 0;
  /// Buffers that change between calls.
  size_t buffer_count = 0;
  NodeNotes on_cpu;
  NodeNotes in_fp16;
  std::optional<CostEstimate> estimate;
  std::vector<TuningTrial> trials = {};
  /// As in QuantizeResult.
  std::optional<analysis::Report> report = std::nullopt;
  std::string format = "pte";
  /// The files that belong to it: binaries beside an ONNX model, the models of other methods, or a binary's JSON.
  std::vector<Path> other_files = {};
  /// Empty for a ready context binary, and for a file of several methods, each of which has its own.
  std::optional<Latency> latency = std::nullopt;
};

CompileResult compile(const CompileOptions& options);

struct ProfileResult {
  std::string method;
  analysis::Profile table;
  Path etdump;
  Path etrecord;
  Path csv;
  Path trace;
};

struct ExecuteResult {
  std::string ran_on;
  size_t sample_count = 0;
  /// output_<sample>_<index>.pt. The new values of inputs that the model changes follow its own outputs.
  std::vector<Path> files;
  /// If it is true, the times say nothing of a device's speed.
  bool is_emulated = false;
  /// Of one call, in milliseconds, by method. With a count of 0, the runner told only the mean.
  std::map<std::string, analysis::Spread> latencies = {};
  std::vector<ProfileResult> profiles = {};
  /// The methods of a .pte that ran.
  std::vector<std::string> methods = {};
  /// What was predicted when the file was compiled, for each method that a device has timed.
  std::map<std::string, Latency> predictions = {};
};

ExecuteResult execute(const ExecuteOptions& options);

struct CompareResult {
  analysis::Report report;
  Path html;
  Path json;
  /// Whether a verdict that is no pass counts as a failure of `compare`. It does if there were expected outputs.
  bool is_binding = false;
};

CompareResult compare(const CompareOptions& options);

struct TensorInfo {
  std::string name;
  std::string dtype;
  Shape shape;
  /// Which axes are dynamic, or how the tensor is quantized.
  std::string note;
};

struct MethodInfo {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::optional<Latency> latency = std::nullopt;
};

struct InspectResult {
  std::string kind;
  uint64_t size = 0;
  std::string chip;
  std::string oldest_runtime;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// How often each operator occurs.
  std::map<std::string, size_t> operators;
  /// For a model that is not compiled: how many elements its weights have, by type.
  std::map<std::string, uint64_t> weights;
  NodeNotes on_cpu;
  NodeNotes in_fp16;
  NodeNotes refused;
  std::optional<analysis::Profile> profile = std::nullopt;
  /// For a .pte: the method that the fields above describe, and all methods if there are several.
  std::string method = {};
  std::vector<MethodInfo> methods = {};
  bool shares_weights = false;
  std::optional<Latency> latency = std::nullopt;
};

InspectResult inspect(const InspectOptions& options);

struct CutResult {
  Path onnx;
  size_t node_count = 0;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

CutResult cut(const CutOptions& options);

/// One model of the trade-off between accuracy and latency.
struct FrontierModel {
  Path compiled;
  Path recipe;
  uint64_t size = 0;
  Latency latency = {};
  /// Of the quantized model, on the host engine.
  double sqnr_db = 0;
  /// The reasons why the model misses the accuracy target.
  std::vector<std::string> problems = {};

  bool meets_target() const { return problems.empty(); }
};

struct BuildResult {
  /// Empty for fp16.
  std::optional<QuantizeResult> quantized;
  CompileResult compiled;
  /// Its report has the verdict.
  std::optional<CompareResult> compared;
  /// Then the figures flatter the model.
  bool is_measured_on_calibration = false;
  /// Empty unless there was a search or a repair.
  Path recipe = {};
  /// In a build of several methods, each has its own result here. The result of the whole has the .pte, and a verdict
  /// that passes only if all of theirs do.
  std::vector<BuildResult> methods = {};
  std::string method = {};
  bool shares_weights = false;
  /// The fastest model comes first, and each further one is slower and more accurate.
  std::vector<FrontierModel> frontier = {};
  Path frontier_plot = {};
};

BuildResult build(const BuildOptions& options);

struct DoctorResult {
  /// In the order in which they must be fixed.
  std::vector<Finding> findings;

  bool has_problem() const;
};

/// What stands in the way of a run is a finding, and no exception.
DoctorResult doctor(const DoctorOptions& options);

/// Such as "2.51.0".
std::string qnn_version(const QnnOptions& options = {});

/// Markdown tables of the ATen operators and the ONNX op types that import knows.
std::string operator_table();

}  // namespace hexcast
