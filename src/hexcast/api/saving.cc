#include "hexcast/api/saving.h"

#include <regex>

#include "hexcast/analysis/report_json.h"
#include "hexcast/api/other_formats.h"
#include "hexcast/api/photos.h"
#include "hexcast/aten/export.h"
#include "hexcast/aten/plain_model.h"
#include "hexcast/emit/boxes.h"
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

std::string FileNames::recipe(const Path& folder, const Path& given) const {
  const std::string usual = stem_ + "_recipe.toml";
  std::error_code missing;
  return equivalent(folder / usual, given, missing) ? stem_ + "_recipe.found.toml" : usual;
}

std::string FileNames::compiled(std::string_view format) const {
  return format == "onnx" ? stem_ + "_qnn.onnx" : hexcast::format("{}.{}", stem_, format);
}

std::string FileNames::binary(std::string_view format, size_t position) const {
  const std::string stem = Path(compiled(format)).stem().string();
  return position == 0 ? stem + ".bin" : hexcast::format("{}_part{}.bin", stem, position + 1);
}

bool FileNames::is_companion(const std::string& name, std::string_view format) const {
  static const std::regex ending(R"((_part\d+)?\.bin|\.onnx\.data)");
  const std::string stem = Path(compiled(format)).stem().string();
  if (format == "pte" || !name.starts_with(stem)) return false;
  return std::regex_match(name.substr(stem.size()), ending) || (format == "bin" && name == description());
}

bool FileNames::is_of_fault(const std::string& name) const {
  return name.starts_with(stem_ + "_fault_") && name.find('/') != std::string::npos;
}

bool FileNames::is_of_frontier(const std::string& name, std::string_view format) const {
  constexpr size_t kMostModels = 9;
  for (size_t number = 1; number <= kMostModels; ++number) {
    const FileNames model = of_frontier(number);
    if (name == model.compiled(format) || name == model.recipe({}, {}) || model.is_companion(name, format)) return true;
  }
  return name == frontier_plot();
}

OutputFolder::Results FileNames::of_quantize(const QuantizeOptions& options) const {
  const FileNames next(quantized());
  return {.names = {quantized(), recipe(options)},
          .derived = {next.compiled("pte"), next.svg(), kReportNames[0], kReportNames[1], kReportNames[2]}};
}

OutputFolder::Results FileNames::of_compile(const std::string& format) const {
  const auto is_also = [*this, format](const std::string& name) {
    return is_of_fault(name) || is_companion(name, format);
  };
  return {{compiled(format), svg()}, is_also, kReportNames};
}

OutputFolder::Results FileNames::of_build(const QuantizeOptions& options, const std::string& format) const {
  const FileNames next(quantized());
  return {{quantized(), recipe(options), compiled(format), svg(), next.compiled(format), next.svg(), kReportNames[0],
           kReportNames[1], kReportNames[2]},
          [own = of_compile(format), later = next.of_compile(format), *this, format](const std::string& name) {
            return own.is_also(name) || later.is_also(name) || is_of_frontier(name, format);
          }};
}

uint64_t save_program(pte::Program program, const Provenance& provenance, const std::string& name,
                      const std::vector<Path>& made_from, OutputFolder& folder) {
  const Path staged = folder.stage(name, made_from);
  add_provenance(provenance, program);
  pte::write_pte(staged, program);
  return file_size(staged);
}

CompileResult save_compiled(const pipeline::Compiled& compiled, const compiler::Options& options,
                            const Provenance& provenance, const FileNames& names, const std::vector<Path>& made_from,
                            OutputFolder& folder) {
  if (options.settings.format != "pte")
    return save_in_format(compiled.module, options, provenance, names, made_from, folder).at(0);
  return {.pte = folder.path(names.compiled("pte")),
          .size = save_program(compiled.program, provenance, names.compiled("pte"), made_from, folder),
          .chip = options.chip.describe()};
}

Path save_recipe(const quant::Recipe& recipe, const std::string& name, const Path& model, OutputFolder& folder) {
  write_file(folder.stage(name, {model}), to_toml(recipe));
  return folder.path(name);
}

void save_cases(const std::vector<pipeline::MinimalCase>& cases, const FileNames& names, const Path& pte,
                OutputFolder& folder, std::vector<analysis::NpuFault>& faults) {
  for (size_t i = 0; i < cases.size(); ++i) {
    save_case(cases[i], names.fault_folder(i + 1), pte, folder);
    faults.at(i).case_folder = folder.path(names.fault_folder(i + 1)).string();
    faults.at(i).is_reproduced = cases[i].is_reproduced;
  }
}

void save_method(const pipeline::Compiled& compiled, const FileNames& names, const std::string& title,
                 OutputFolder& folder, CompileResult& result, analysis::Verdict& verdict) {
  const compiler::CompiledMethod& method = compiled.module.methods.at(0);
  const compiler::Coverage coverage = coverage_of(*method.kept.placement);
  result.svg = folder.path(names.svg());
  result.oldest_runtime = compiled.module.sdk_version();
  result.node_count = coverage.node_count;
  result.delegate_count = method.kept.binaries.size();
  result.buffer_count = compiled.model.graph.initial_state.size();
  result.on_cpu = coverage.on_cpu;
  result.in_fp16 = coverage.in_fp16;
  result.estimate = estimate_if_any(method.kept.costs());
  result.latency = method.prediction.latency;
  for (const compiler::Trial& trial : method.trials)
    result.trials.push_back({trial.form, estimate_if_any(trial.costs), trial.is_kept});
  const std::string heading = format("{} for {}; images are channels-last inside", title, result.chip);
  write_file(folder.stage(names.svg(), {result.pte}), emit::draw(heading, emit::boxes_of(*method.kept.placement)));
  verdict.size = result.size;
  verdict.chip = result.chip;
  save_cases(compiled.cases, names, result.pte, folder, verdict.faults);
}

CompareResult save_report(analysis::Report report, const std::vector<Path>& described, OutputFolder& folder,
                          const std::string& prefix) {
  if (!report.detections.empty()) {
    report.worst_images = worst_images(report.detections);
    for (analysis::DrawnImage& image : report.worst_images) {
      if (!image.reference.photo.empty()) image.jpeg = thumbnail_of(image.reference.photo);
    }
    write_file(folder.stage(prefix + kReportNames[2], described), json_text(to_coco_results(report.detections), -1));
  }
  const std::string html = prefix + kReportNames[0];
  const std::string json = prefix + kReportNames[1];
  write_file(folder.stage(html, described), to_html(report));
  write_file(folder.stage(json, described), json_text(to_json(report)));
  return {report, folder.path(html), folder.path(json)};
}

}  // namespace hexcast::api
