#pragma once

#include "hexcast/api/common.h"
#include "hexcast/api/provenance.h"
#include "hexcast/base/output_folder.h"
#include "hexcast/pipeline/steps.h"

// The files that build, quantize, compile and compare write.

namespace hexcast::api {

/// Only a detector has the last.
inline const std::vector<std::string> kReportNames = {"report.html", "report.json", "report_detections.json"};

/// The names that follow from that of a model's file.
class FileNames {
 public:
  explicit FileNames(const InputFile& model) : stem_(model.path.stem().string()) {}

  std::string quantized() const { return stem_ + "_quantized.pt2"; }
  /// X.pte, X_qnn.onnx or X.bin
  std::string compiled(std::string_view format) const;
  /// A context binary in a file of its own, by its position.
  std::string binary(std::string_view format, size_t position) const;
  /// What describes a bare binary.
  std::string description() const { return stem_ + ".json"; }
  std::string svg() const { return stem_ + ".svg"; }
  std::string frontier_plot() const { return stem_ + "_frontier.svg"; }
  /// The names of the frontier's model of this number.
  FileNames of_frontier(size_t number) const { return FileNames(format("{}_frontier_{}.pt2", stem_, number)); }
  std::string fault_folder(size_t number) const { return format("{}_fault_{}", stem_, number); }
  /// Another name, if the usual one is that of the given recipe.
  std::string recipe(const Path& folder, const Path& given) const;
  std::string recipe(const QuantizeOptions& options) const {
    return recipe(options.output_folder, options.settings.recipe);
  }

  OutputFolder::Results of_quantize(const QuantizeOptions& options) const;
  OutputFolder::Results of_compile(const std::string& format) const;
  OutputFolder::Results of_build(const QuantizeOptions& options, const std::string& format) const;
  bool is_of_fault(const std::string& name) const;
  bool is_of_frontier(const std::string& name, std::string_view format) const;

 private:
  /// Whether the file goes with the compiled one.
  bool is_companion(const std::string& name, std::string_view format) const;

  std::string stem_;
};

/// Stages a .pte, and returns its size.
uint64_t save_program(pte::Program program, const Provenance& provenance, const std::string& name,
                      const std::vector<Path>& made_from, OutputFolder& folder);

/// Stages a compiled model of one method, in the options' format.
CompileResult save_compiled(const pipeline::Compiled& compiled, const compiler::Options& options,
                            const Provenance& provenance, const FileNames& names, const std::vector<Path>& made_from,
                            OutputFolder& folder);

/// Stages a recipe, and returns its final path.
Path save_recipe(const quant::Recipe& recipe, const std::string& name, const Path& model, OutputFolder& folder);

/// Stages a case for each fault of the NPU, and tells the fault where that lies.
void save_cases(const std::vector<pipeline::MinimalCase>& cases, const FileNames& names, const Path& pte,
                OutputFolder& folder, std::vector<analysis::NpuFault>& faults);

/// Completes the result of a staged file for one of its methods. It stages the method's drawing and the cases of the
/// NPU's faults under `names`, and enters them in the verdict.
void save_method(const pipeline::Compiled& compiled, const FileNames& names, const std::string& title,
                 OutputFolder& folder, CompileResult& result, analysis::Verdict& verdict);

/// The report is stale once one of the `described` files changes. Its names begin with `prefix`.
CompareResult save_report(analysis::Report report, const std::vector<Path>& described, OutputFolder& folder,
                          const std::string& prefix = "");

}  // namespace hexcast::api
