#include "hexcast/api/saving.h"

#include "hexcast/aten/export.h"
#include "hexcast/aten/plain_model.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/formats/torch/tensor_file.h"

namespace hexcast::api {
namespace {

std::optional<CostEstimate> estimate_if_any(const std::optional<qnn::Costs>& costs) {
  return costs ? std::optional(estimate_of(*costs)) : std::nullopt;
}

void save_case(const pipeline::MinimalCase& made, const std::string& name, const Path& pte, OutputFolder& folder) {
  formats::write_pt2(folder.stage(name + "/case.pt2", {pte}), aten::export_program(aten::plain_model(made.graph)));
  std::vector<std::string> files;
  for (const Tensor& input : made.inputs) {
    files.push_back(format("case_input_{}.pt", files.size()));
    formats::write_torch_tensor(folder.stage(name + "/" + files.back(), {pte}), input);
  }
  write_file(folder.stage(name + "/samples.txt", {pte}), join(files, " ") + "\n");
}

}  // namespace

std::string FileNames::recipe(const QuantizeOptions& options) const {
  const std::string usual = stem_ + "_recipe.toml";
  std::error_code missing;
  return equivalent(options.output_folder / usual, options.settings.recipe, missing) ? stem_ + "_recipe.found.toml"
                                                                                     : usual;
}

bool FileNames::is_of_fault(const std::string& name) const {
  return name.starts_with(stem_ + "_fault_") && name.find('/') != std::string::npos;
}

OutputFolder::Results FileNames::of_quantize(const QuantizeOptions& options) const {
  const FileNames next(quantized());
  return {.names = {quantized(), recipe(options)},
          .derived = {next.pte(), next.svg(), kReportNames[0], kReportNames[1]}};
}

OutputFolder::Results FileNames::of_compile() const {
  return {{pte(), svg()}, [*this](const std::string& name) { return is_of_fault(name); }, kReportNames};
}

OutputFolder::Results FileNames::of_build(const QuantizeOptions& options) const {
  const FileNames next(quantized());
  return {{quantized(), recipe(options), pte(), svg(), next.pte(), next.svg(), kReportNames[0], kReportNames[1]},
          [*this, next](const std::string& name) { return is_of_fault(name) || next.is_of_fault(name); }};
}

CompileResult save_compiled(const pipeline::Compiled& compiled, const CompileOptions& options,
                            const Provenance& provenance, OutputFolder& folder, analysis::Verdict& verdict) {
  const FileNames names(options.model);
  const compiler::Compilation& compilation = compiled.compilation;
  CompileResult result = {.pte = folder.path(names.pte()),
                          .svg = folder.path(names.svg()),
                          .chip = resolve(options.chip).describe(),
                          .oldest_runtime = compilation.sdk_version,
                          .node_count = compilation.verdict.node_count,
                          .delegate_count = compilation.delegate_count,
                          .buffer_count = compiled.model.graph.initial_state.size(),
                          .on_cpu = compilation.verdict.on_cpu,
                          .in_fp16 = compilation.verdict.in_fp16,
                          .estimate = estimate_if_any(compilation.costs)};
  for (const compiler::Trial& trial : compilation.trials)
    result.trials.push_back({trial.form, estimate_if_any(trial.costs), trial.is_kept});
  const Path staged = folder.stage(names.pte(), {options.model});
  pte::Program program = compilation.program;
  add_provenance(provenance, program);
  pte::write_pte(staged, program);
  write_file(folder.stage(names.svg(), {result.pte}), compilation.svg);
  verdict.size = result.size = file_size(staged);
  verdict.chip = result.chip;
  for (size_t i = 0; i < compiled.cases.size(); ++i) {
    save_case(compiled.cases[i], names.fault_folder(i + 1), result.pte, folder);
    verdict.faults.at(i).case_folder = folder.path(names.fault_folder(i + 1)).string();
    verdict.faults.at(i).is_reproduced = compiled.cases[i].is_reproduced;
  }
  return result;
}

CompareResult save_report(const analysis::Report& report, const std::vector<Path>& described, OutputFolder& folder) {
  write_file(folder.stage(kReportNames[0], described), to_html(report));
  write_file(folder.stage(kReportNames[1], described), to_json(report));
  return {report, folder.path(kReportNames[0]), folder.path(kReportNames[1])};
}

}  // namespace hexcast::api
