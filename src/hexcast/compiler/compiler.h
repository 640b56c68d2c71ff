#pragma once

#include "hexcast/aten/import.h"
#include "hexcast/base/cache.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/passes/npu_faults.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::compiler {

struct Options {
  qnn::Chip chip;
  qnn::Settings qnn;
  /// Whether nodes that the NPU cannot run may go to the CPU.
  bool allow_fallback = true;
  bool shared_buffer = false;
  std::vector<pte::PictureInput> pictures = {};
  Cache cache = {};
  /// Compiles the model in several forms, and keeps the cheapest.
  bool tune = false;
  passes::Workarounds workarounds = {};
  /// The name of the one form to compile, in the place of the default or of tuning.
  std::string form = {};
};

/// Where the nodes of a graph would run.
struct Verdict {
  size_t node_count = 0;
  NodeNotes on_cpu;
  NodeNotes in_fp16;
  /// Those that neither the NPU nor a stock runtime's CPU kernels can run.
  NodeNotes refused;
};

struct Trial {
  std::string form;
  /// Empty if the compiler failed on it.
  std::optional<qnn::Costs> costs;
  bool is_kept = false;
};

struct Compilation {
  pte::Program program;
  std::string svg;
  Verdict verdict;
  size_t delegate_count = 0;
  std::string sdk_version;
  /// Summed over the delegates. A ready binary has none.
  std::optional<qnn::Costs> costs;
  /// Of tuning.
  std::vector<Trial> trials;
  /// The name of the form that was compiled.
  std::string form;
};

/// Takes a simplified and legalized graph, float or quantized. It compiles nothing.
Verdict check(const ir::Graph& graph, const Options& options);

/// Fails with all nodes that stand in the way.
void require_runnable(const Verdict& verdict, const Options& options);

/// Takes a simplified and legalized model. `title` heads the drawing.
Compilation compile(const aten::Model& model, const std::string& title, const Options& options);

/// Wraps a ready context binary, with one method for each of its graphs.
Compilation wrap_binary(const Bytes& binary, const std::string& title, const Options& options);

}  // namespace hexcast::compiler
