#include "hexcast/api/module_build.h"

#include <regex>

#include "hexcast/api/method_build.h"
#include "hexcast/api/other_formats.h"
#include "hexcast/emit/pte.h"

namespace hexcast::api {
namespace {

const FileNames kQuantizedNames = FileNames("model_quantized");
/// The names in a bundle, for fp16, and for the binary of several ONNX models.
const FileNames kPlainNames = FileNames("model");

using MethodBuilds = std::deque<MethodBuild>;

void check_method_names(const std::vector<MethodOptions>& methods) {
  const std::regex identifier("[A-Za-z_][A-Za-z0-9_]{0,63}");
  for (const MethodOptions& method : methods) {
    const std::string& name = method.name;
    if (!std::regex_match(name, identifier) || name.starts_with("hexcast_") || name == "input_order")
      throw UsageError(
          format("a method cannot be called {}; use letters, digits and _, and no name of the .pte's own facts", name));
    if (std::ranges::count(methods, name, &MethodOptions::name) > 1)
      throw UsageError(format("two methods are called {}", name));
  }
}

/// An option without a method's name serves the methods that lack their own, and there must be one.
void refuse_overridden_options(BuildOptions options) {
  const OptionList common = options_of(options);
  MethodOptions values;
  const OptionList own = options_of(values);
  for (const Option& option : own.all()) {
    const auto has_own = [&](const MethodOptions& method) {
      values = method;
      return option.is_changed();
    };
    if (common.at(option.name()).is_changed() && std::ranges::all_of(options.methods, has_own))
      common.at(option.name()).refuse("without a method's name, as each method has its own");
  }
}

BuildOptions options_of_method(BuildOptions options, const MethodOptions& method, const TaskModule* task) {
  options.methods.clear();
  // The cache's keys cover a model's content, for which the hash stands in.
  if (task != nullptr) options.model = InputFile(task->name, Bytes::copy_of(task->hash + method.name));
  if (!method.model.empty()) options.model = method.model;
  if (!method.input_list.empty()) options.input_list = method.input_list;
  if (!method.eval_list.empty()) options.eval_list = method.eval_list;
  if (!method.recipe.empty()) options.quantization.recipe = method.recipe;
  if (!method.scoring.labels.empty()) options.scoring.labels = method.scoring.labels;
  if (!method.scoring.expected.empty()) options.scoring.expected = method.scoring.expected;
  if (!method.scoring.detector.empty()) options.scoring.detector = method.scoring.detector;
  if (!method.scoring.annotations.empty()) options.scoring.annotations = method.scoring.annotations;
  if (!method.scoring.class_numbers.empty()) options.scoring.class_numbers = method.scoring.class_numbers;
  if (method.scoring.metric) options.scoring.metric = method.scoring.metric;
  if (method.scoring.reference) options.scoring.reference = method.scoring.reference;
  for (const auto& [input, shape] : method.shapes) options.shapes[input] = shape;
  if (options.model.empty() || options.input_list.empty()) {
    throw UsageError(format("the method {} needs its {} too; check that the names agree", method.name,
                            spelled(options.model.empty() ? "artifact" : "input_list")));
  }
  if (options.shapes.empty() && task == nullptr)
    options.shapes = with_sample_shapes(options.model, {}, options.input_list, options.preprocessing);
  return options;
}

/// The files of the methods that the folder's .pte had before count too, so that none of them stays.
OutputFolder::Results results_of_module(const Path& folder, const MethodBuilds& methods,
                                        const std::vector<Path>& inputs, const TaskModule* task) {
  const std::string& format = methods.front().compile_options().settings.format;
  std::set<std::string> names = {kQuantizedNames.compiled(format), kPlainNames.compiled(format)};
  if (task != nullptr) {
    for (const auto& [name, content] : task->files) names.insert(name);
  }
  std::vector<OutputFolder::Results> of_methods = {kQuantizedNames.of_compile(format), kPlainNames.of_compile(format)};
  for (const MethodBuild& method : methods) {
    std::ranges::copy(of_methods.emplace_back(method.file_names()).names, std::inserter(names, names.end()));
    for (const std::string& report : kReportNames) names.insert(method.method() + "_" + report);
  }
  Manifest earlier = read_manifest(folder);
  for (const std::string& name :
       earlier[(task != nullptr ? kPlainNames : kQuantizedNames).compiled(format)].made_from) {
    std::error_code missing;
    if (std::ranges::none_of(inputs, [&](const Path& input) { return equivalent(input, folder / name, missing); }))
      names.insert(name);
  }
  const auto is_also = [of_methods](const std::string& name) {
    return std::ranges::any_of(of_methods, [&](const OutputFolder::Results& each) { return each.is_also(name); });
  };
  return {{names.begin(), names.end()}, is_also};
}

/// The method with the largest inputs comes first. Its samples tell most of the weights, which the others then take.
void run_methods(MethodBuilds& methods, bool share_weights, bool are_alike) {
  std::vector<MethodBuild*> order;
  for (MethodBuild& method : methods) order.push_back(&method);
  std::ranges::stable_sort(order, std::greater{}, &MethodBuild::input_size);
  quant::SharedWeights shared;
  for (size_t i = 0; i < order.size(); ++i) {
    if (are_alike && i > 0) order[i]->start_search_from(*order[i - 1]);
    with_context("the method " + order[i]->method(), [&] { order[i]->run(share_weights ? &shared : nullptr); });
  }
}

struct Linked {
  /// The file of each method, which is the same for all unless they are ONNX models.
  std::vector<CompileResult> files;
  /// Empty unless a device is to run it.
  pte::Program program = {};
};

Linked link_and_save(const MethodBuilds& methods, bool share_weights, const TaskModule* task, OutputFolder& folder) {
  compiler::Options options = methods.front().compiler_options();
  options.share_weights = share_weights;
  Provenance provenance = methods.front().provenance();
  std::vector<compiler::CompiledMethod> compiled;
  std::vector<Path> sources;
  for (const MethodBuild& method : methods) {
    compiled.push_back(method.compiled().module.methods.at(0));
    sources.push_back(method.compiled_from().file());
    if (method.is_quantized() && share_weights)
      provenance.method_hashes[method.method()] = content_hash(folder.staging() / sources.back().filename());
  }
  const std::string& format = options.settings.format;
  const bool is_quantized =
      task == nullptr && format != "onnx" && std::ranges::any_of(methods, &MethodBuild::is_quantized);
  const FileNames& names = is_quantized ? kQuantizedNames : kPlainNames;
  const bool has_device = methods.front().compile_options().device.is_given();
  compiler::CompiledModule module = compiler::link(std::move(compiled), options);
  if (format != "pte") {
    return {save_in_format(module, options, provenance, names, sources, folder),
            has_device ? emit::to_pte(module, options) : pte::Program()};
  }
  pte::Program program = emit::to_pte(std::move(module), options);
  if (task != nullptr) {
    for (const auto& [method, value] : task->constants)
      add_constants(method, {{pte::Value::Kind::Int, value}}, program);
  }
  const CompileResult file = {.pte = folder.path(names.compiled(format)),
                              .size = save_program(program, provenance, names.compiled(format), sources, folder),
                              .chip = options.chip.describe()};
  return {{methods.size(), file}, has_device ? program : pte::Program()};
}

/// The report of the whole has the figures of the worst method, and the problems of all.
analysis::Report report_of_module(const std::vector<BuildResult>& methods) {
  const auto goodness = [](const BuildResult& method) {
    const analysis::Report& report = method.compared->report;
    return std::pair(report.verdict->has_passed(), report.headline()->sqnr_db());
  };
  const BuildResult& worst = *std::ranges::min_element(methods, {}, goodness);
  analysis::Report report = worst.compared->report;
  analysis::Verdict& verdict = *report.verdict;
  verdict.problems.clear();
  verdict.not_checked.clear();
  verdict.faults.clear();
  verdict.on_cpu.clear();
  for (const BuildResult& method : methods) {
    const analysis::Verdict& own = *method.compared->report.verdict;
    for (const std::string& problem : own.problems)
      verdict.problems.push_back(format("in the method {}, {}", method.method, problem));
    for (const std::string& gap : own.not_checked) {
      if (std::ranges::count(verdict.not_checked, gap) == 0) verdict.not_checked.push_back(gap);
    }
    std::ranges::copy(own.faults, std::back_inserter(verdict.faults));
    std::ranges::copy(own.on_cpu, std::back_inserter(verdict.on_cpu));
  }
  report.timing.reset();
  report.notes.push_back(
      format("These figures are of {}, the least accurate method. Each method has a report of its own.", worst.method));
  return report;
}

void add_up_methods(BuildResult& result) {
  CompileResult& whole = result.compiled;
  whole.svg = result.methods.front().compiled.svg;
  for (const BuildResult& method : result.methods) {
    const CompileResult& own = method.compiled;
    whole.oldest_runtime = std::max(whole.oldest_runtime, own.oldest_runtime);
    whole.node_count += own.node_count;
    whole.delegate_count += own.delegate_count;
    whole.buffer_count += own.buffer_count;
    std::ranges::copy(own.on_cpu, std::back_inserter(whole.on_cpu));
    std::ranges::copy(own.in_fp16, std::back_inserter(whole.in_fp16));
    result.is_measured_on_calibration = result.is_measured_on_calibration || method.is_measured_on_calibration;
  }
}

}  // namespace

BuildResult build_module(const BuildOptions& options, const TaskModule* task) {
  check_method_names(options.methods);
  refuse_changed(options, "frontier", "on a model with named methods; build each by itself for that");
  refuse_overridden_options(options);
  MethodBuilds methods;
  std::vector<Path> inputs = task != nullptr ? task->inputs : std::vector<Path>();
  for (const MethodOptions& method : options.methods) {
    BuildOptions own = options_of_method(options, method, task);
    // A quantized model may remember a chip, but the file has only one.
    if (!methods.empty()) own.chip = methods.front().options().chip;
    std::ranges::copy(methods.emplace_back(own, method.name, FileNames(method.name)).input_files(),
                      std::back_inserter(inputs));
  }
  const std::unique_ptr<device::Device> device = connect_for(methods.front().compile_options());
  OutputFolder folder(options.output_folder, results_of_module(options.output_folder, methods, inputs, task), inputs);
  for (MethodBuild& method : methods) {
    const ir::Graph* graph = task != nullptr ? &task->graphs.at(method.method()) : nullptr;
    with_context("the method " + method.method(), [&] { method.open(folder, device.get(), graph); });
    if (task != nullptr) method.aim_above_target(task->spare_db);
  }

  BuildResult result = {.shares_weights = options.share_weights && methods.size() > 1};
  run_methods(methods, result.shares_weights, task != nullptr && task->are_alike);
  const Linked linked = link_and_save(methods, result.shares_weights, task, folder);
  result.compiled = linked.files.front();
  std::vector<std::string> not_checked;
  if (device && !(result.shares_weights && device->is_emulated())) {
    for (MethodBuild& method : methods)
      with_context("the method " + method.method(), [&] { method.check_in(linked.program); });
  } else if (result.shares_weights && options.emulated_samples != 0) {
    not_checked.emplace_back("the file's shared weights: each method ran as it is compiled by itself");
  }
  for (MethodBuild& method : methods) {
    result.methods.push_back(method.finish(linked.files[result.methods.size()], method.method() + "_", not_checked));
    result.methods.back().method = method.method();
  }
  add_up_methods(result);
  analysis::Report report = report_of_module(result.methods);
  if (task != nullptr && task->check) task->check(folder.staging(), report);
  result.compared = save_report(report, {result.compiled.pte}, folder);
  if (task != nullptr) {
    for (const auto& [name, content] : task->files) write_file(folder.stage(name, {result.compiled.pte}), content);
  }
  folder.commit();
  return result;
}

}  // namespace hexcast::api
