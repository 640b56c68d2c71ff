#pragma once

#include "hexcast/base/image_input.h"
#include "hexcast/compiler/candidates.h"
#include "hexcast/compiler/settings.h"
#include "hexcast/ir/module.h"

namespace hexcast::compiler {

struct Options {
  qnn::Chip chip;
  qnn::Settings qnn;
  std::reference_wrapper<const RuntimeRules> runtime;
  CompileSettings settings = {};
  std::vector<ImageInput> images = {};
  Cache cache = {};
  /// Whether several methods store their equal weights once. The emulator cannot load such a binary.
  bool share_weights = false;
  passes::Workarounds workarounds = {};
  /// The name of the one form to compile, in place of the default or of tuning.
  std::string form = {};
  /// With quantized ports, the input of this name still takes floats.
  std::string float_input = {};
  /// Whether the latency is predicted from the compiler's estimate for the reference chip, which takes a second
  /// compile.
  bool asks_for_estimate = false;
};

/// Where the nodes of a graph run.
struct Coverage {
  size_t node_count = 0;
  NodeNotes on_cpu;
  NodeNotes in_fp16;
  /// The nodes that neither the NPU nor a stock runtime's CPU kernels can run.
  NodeNotes refused;
  /// Only `check` predicts this, and without the compiler's estimate.
  std::optional<Latency> latency = std::nullopt;
};

/// One form of a method that tuning compiled.
struct Trial {
  std::string form;
  /// The costs are empty if the compiler failed on this form.
  std::optional<qnn::Costs> costs;
  bool is_kept = false;
};

struct CompiledMethod {
  /// The method as it was given, but without its graph.
  ir::Method source;
  bool is_quantized = false;
  std::vector<ImageInput> images = {};
  /// The segments on the NPU and on the CPU, and the context binaries.
  Candidate kept = {};
  std::vector<Trial> trials = {};
  latency::Prediction prediction = {};
};

/// The compiler's result is the same for any runtime. emit/ turns it into a file.
struct CompiledModule {
  std::vector<CompiledMethod> methods;
  bool shares_weights = false;

  /// The oldest QNN runtime that loads the binaries; empty if there is none.
  std::string sdk_version() const;
};

Coverage coverage_of(const Placement& placement);

/// Reports where the nodes of a simplified and legalized graph, float or quantized, would run. It compiles nothing.
Coverage check(const ir::Graph& graph, const Options& options);

/// Predicts a legalized graph's latency in milliseconds, without Qualcomm's libraries. It is quick enough for a search.
double rough_latency(const ir::Graph& graph, const qnn::Chip& chip);

/// Fails with a list of the nodes that cannot run, or that would need a fallback which the options forbid.
void require_runnable(const Coverage& coverage, const Options& options);

/// Compiles simplified and legalized graphs. The first NPU segments of all methods make one context binary, the second
/// segments another, and so on.
CompiledModule compile(const ir::Module& module, const Options& options);

/// Joins methods that were compiled one by one. To share their weights, it compiles the same segments again.
CompiledModule link(std::vector<CompiledMethod> methods, const Options& options);

/// The form that the options name, or else the default.
Form form_for(const Options& options);

}  // namespace hexcast::compiler
