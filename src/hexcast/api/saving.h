#pragma once

#include "hexcast/api/common.h"
#include "hexcast/api/provenance.h"
#include "hexcast/base/output_folder.h"
#include "hexcast/pipeline/steps.h"

// The files that build, quantize, compile and compare write.

namespace hexcast::api {

/// The names that follow from that of a model's file.
class FileNames {
 public:
  explicit FileNames(const Path& model) : stem_(model.stem().string()) {}

  std::string quantized() const { return stem_ + "_quantized.pt2"; }
  std::string pte() const { return stem_ + ".pte"; }
  std::string svg() const { return stem_ + ".svg"; }
  std::string fault_folder(size_t number) const { return format("{}_fault_{}", stem_, number); }
  /// Another name, if the usual one is that of the given recipe.
  std::string recipe(const QuantizeOptions& options) const;

  OutputFolder::Results of_quantize(const QuantizeOptions& options) const;
  OutputFolder::Results of_compile() const;
  OutputFolder::Results of_build(const QuantizeOptions& options) const;

 private:
  bool is_of_fault(const std::string& name) const;

  std::string stem_;
};

inline const std::vector<std::string> kReportNames = {"report.html", "report.json"};

/// Stages the .pte, its drawing and the cases of the NPU's faults, and enters them in the verdict. `options.model` is
/// the final path of what was compiled.
CompileResult save_compiled(const pipeline::Compiled& compiled, const CompileOptions& options,
                            const Provenance& provenance, OutputFolder& folder, analysis::Verdict& verdict);

/// The report is stale once one of the `described` files changes.
CompareResult save_report(const analysis::Report& report, const std::vector<Path>& described, OutputFolder& folder);

}  // namespace hexcast::api
