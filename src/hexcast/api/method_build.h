#pragma once

#include "hexcast/api/quantize_step.h"

namespace hexcast::api {

/// Takes one method of a build from its model and samples to its verdict.
class MethodBuild {
 public:
  /// Fails if the options make no sense. The method's own files get `names`.
  MethodBuild(const BuildOptions& given, std::string method, FileNames names);

  const BuildOptions& options() const { return options_; }
  const CompileOptions& compile_options() const { return compilation_; }
  const compiler::Options& compiler_options() const { return target_.options; }
  const std::string& method() const { return method_; }
  OutputFolder::Results file_names() const { return names_.of_build(quantization_, compilation_.settings.format); }
  std::vector<Path> input_files() const { return inputs_of(quantization_); }

  /// Reads the model and lists the samples, to find whatever stands in the way before time goes into calibration.
  /// A task passes the graph that its front end has `made`, and the options' model then only names it.
  void open(OutputFolder& folder, device::Device* device, const ir::Graph* made = nullptr);
  /// The number of elements that one call takes.
  int64_t input_size() const;
  Provenance provenance() const { return provenance_for(quantization_, *lists_); }

  /// Makes a search begin with the precisions that another method's search found. That saves time, and lets the two
  /// share all their weights.
  void start_search_from(const MethodBuild& other);
  void aim_above_target(double spare_db) { plan_.spare_db = spare_db; }
  /// Quantizes, compiles and checks the method. `shared` is null unless it shares weights with others.
  void run(quant::SharedWeights* shared);
  const pipeline::Compiled& compiled() const { return *built_.compiled; }
  bool is_quantized() const { return result_.quantized.has_value(); }
  /// The file that was compiled: the quantized model, or else the float one.
  const InputFile& compiled_from() const { return compilation_.model; }

  /// Judges the method again, by what the device gives for it in the file that holds all methods.
  void check_in(const pte::Program& linked);

  /// Stages the drawing and the report. `file` describes the staged .pte.
  BuildResult finish(CompileResult file, const std::string& report_prefix, const std::vector<std::string>& not_checked);

 private:
  void open_samples();
  pipeline::Built compile_and_check(const aten::Model& model, const std::string& host_form,
                                    const std::vector<quant::Repair>& repairs, const pipeline::Checker& checker);

  Provenance remembered_;
  /// The preprocessing of the command's own options, without what the model remembers.
  Preprocessing given_steps_;
  BuildOptions options_;
  std::string method_;
  FileNames names_;
  QuantizeOptions quantization_;
  CompileOptions compilation_;
  Plan plan_;
  pipeline::Target target_;

  OutputFolder* folder_ = nullptr;
  device::Device* device_ = nullptr;
  pipeline::Model model_;
  bool calibrates_ = false;
  bool is_of_bundle_ = false;
  std::optional<SampleLists> lists_;
  std::optional<pipeline::Checker> checker_;
  /// The recipe that the method was quantized by.
  quant::Recipe final_recipe_;
  pipeline::Built built_;
  /// What the search estimated of the layers' errors.
  std::vector<analysis::Layer> effects_;
  BuildResult result_;
};

}  // namespace hexcast::api
