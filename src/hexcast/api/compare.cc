#include "hexcast/api/checks.h"
#include "hexcast/api/labels.h"
#include "hexcast/api/layers.h"
#include "hexcast/api/open_model.h"
#include "hexcast/api/reference.h"
#include "hexcast/api/saving.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/pipeline/audit.h"

namespace hexcast {
namespace {

struct Form {
  std::string name;
  InputFile file;
  /// Null for answers from outside.
  std::unique_ptr<sessions::Session> session;
  size_t sample_limit = SIZE_MAX;
  size_t sample_count = 0;
  double top1_sum = 0;
  double metric_sum = 0;
  std::vector<analysis::ImageDetections> detections = {};
};

struct Pair {
  size_t reference;
  size_t tested;
  analysis::Errors errors;
  size_t sample_count = 0;
};

/// Answers from outside stand for the float model, and the float .pt2 is then a form of its own.
std::vector<Form> open_forms(const CompareOptions& options, device::Device* device) {
  const bool has_answers = !options.scoring.expected.empty() || options.scoring.reference;
  const std::vector<std::pair<std::string, InputFile>> given = {
      {"float", options.float_model}, {"quantized", options.quantized}, {"compiled", options.compiled}};
  const int64_t count = std::ranges::count_if(given, [](const auto& form) { return !form.second.empty(); });
  if (count < (options.scoring.expected.empty() ? 2 : 1))
    throw UsageError(format("compare needs at least two of {}, {}, {} and {}", spelled("float"), spelled("quantized"),
                            spelled("compiled"), spelled("expected")));
  std::vector<Form> forms;
  if (has_answers)
    forms.push_back({"float",
                     options.scoring.expected.empty() ? options.float_model : InputFile(options.scoring.expected),
                     nullptr});
  for (const auto& [name, file] : given) {
    if (file.empty()) continue;
    const bool is_compiled = name == "compiled";
    if (is_compiled != api::is_program(file))
      fail("{}: {} needs a {} file", file.string(), spelled(name), is_compiled ? ".pte or _qnn.onnx" : ".pt2 or .onnx");
    if (name == "float") {
      forms.push_back({has_answers ? "imported" : name, file, sessions::open_as_imported(file)});
    } else {
      forms.push_back({name, file, api::open_session(file, options.qnn, device, is_compiled ? options.method : ""),
                       is_compiled ? options.emulated_samples.value_or(SIZE_MAX) : SIZE_MAX});
    }
  }
  return forms;
}

void check_options(const CompareOptions& options) {
  api::refuse_unused_device_options(options.device, false);
  if (options.compiled.empty())
    api::refuse_changed(options, "device method emulate", format("without {}", spelled("compiled")));
  if (options.device.is_given()) api::refuse_changed(options, "emulate", format("with {}", spelled("device")));
  const int graph_count = (options.float_model.empty() ? 0 : 1) + (options.quantized.empty() ? 0 : 1);
  if (options.per_layer && graph_count + (options.compiled.empty() ? 0 : 1) < 2)
    throw UsageError(format("{} needs two of {}, {} and {}", spelled("per_layer"), spelled("float"),
                            spelled("quantized"), spelled("compiled")));
}

/// The last form that remembers any preprocessing fills in what the options leave open.
Preprocessing preprocessing_for(const CompareOptions& options) {
  for (const InputFile& file : {options.compiled, options.quantized}) {
    const api::Provenance provenance = file.empty() ? api::Provenance() : api::read_provenance(file);
    if (provenance.preprocessing) return provenance.fill_in(options.preprocessing);
  }
  return options.preprocessing;
}

api::LayerSources layer_sources(const CompareOptions& options, const Tensors& sample) {
  api::LayerSources sources = {options.float_model, options.quantized, std::nullopt, options.qnn,
                               options.emulated_samples.value_or(SIZE_MAX)};
  if (options.compiled.empty()) return sources;
  const Path& file = options.compiled.path;
  const std::string method =
      api::open_program(options.compiled, options.qnn, nullptr, {options.method})->method_for(sample);
  sources.program =
      api::program_for_emulator(file, api::read_program(options.compiled, options.qnn), method, options.qnn);
  return sources;
}

class Comparer {
 public:
  Comparer(const CompareOptions& options, device::Device* device)
      : options_(options),
        forms_(open_forms(options, device)),
        list_(options.input_list, common_inputs(), preprocessing_for(options)),
        reference_(api::reference_for(options.scoring, 0, list_.size())) {
    api::require_photos_for(options.preprocessing, {&list_});
    if (!options.scoring.labels.empty()) labels_.emplace(options.scoring.labels, list_);
    if (options.scoring.names_detector()) detector_ = api::make_detector(options.scoring, list_);
  }

  const formats::InputList& list() const { return list_; }

  /// If the compiled model is the only one to be judged, the others run no more samples than it does.
  quant::Samples samples() const {
    const bool has_quantized = !options_.quantized.empty() && forms_.front().name == "float";
    const size_t limit = has_quantized ? SIZE_MAX : forms_.back().sample_limit;
    return {std::min(list_.size(), limit), [list = list_](size_t sample) { return list.read(sample); }};
  }

  analysis::Report run() {
    const quant::Samples all = samples();
    forms_.back().session->expect(all.count, all.read);
    Progress progress("Comparing", all.count);
    for (size_t sample = 0; sample < all.count; ++sample, progress.step()) {
      const Tensors inputs = list_.read(sample);
      with_context(list_.describe(sample), [&] { add_sample(sample, inputs); });
    }
    if (labels_ && forms_.front().name == "float") labels_->require_better_than_chance();
    if (detector_) detector_->require_meaningful_reference();
    return report();
  }

 private:
  sessions::Session& first_session() const { return *forms_.at(forms_.front().session ? 0 : 1).session; }

  /// The inputs of the first form. If the last form has a fixed batch size, a larger batch is split for all forms.
  std::vector<formats::InputSpec> common_inputs() const {
    std::vector<formats::InputSpec> inputs = first_session().inputs();
    const std::vector<formats::InputSpec> last = forms_.back().session->inputs();
    for (size_t i = 0; i < std::min(inputs.size(), last.size()); ++i) {
      if (last[i].dynamic_axes.empty() && !last[i].shape.empty() && std::erase(inputs[i].dynamic_axes, 0) > 0)
        inputs[i].shape[0] = last[i].shape[0];
    }
    return inputs;
  }

  void add_sample(size_t sample, const Tensors& inputs) {
    std::vector<Tensors> outputs;
    for (Form& form : forms_) {
      if (form.sample_count == form.sample_limit) continue;
      outputs.push_back(form.session ? form.session->run(inputs) : reference_.outputs(sample, inputs).value());
      ++form.sample_count;
    }
    if (!forms_.front().session) fit_answers(outputs[0], outputs[1]);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (labels_) forms_[i].top1_sum += labels_->top1(sample, outputs[i]);
      if (detector_) forms_[i].detections.push_back(detector_->detect(sample, outputs[0], outputs[i]));
      if (options_.scoring.metric) forms_[i].metric_sum += options_.scoring.metric(sample, outputs[i]);
    }
    if (labels_) labels_->add_float_outputs(sample, outputs[0]);
    if (pairs_.empty()) pair_up();
    for (Pair& pair : pairs_) {
      if (pair.tested >= outputs.size()) continue;
      pair.errors.add(sample, false, outputs[pair.reference], outputs[pair.tested]);
      ++pair.sample_count;
    }
  }

  /// Answers from outside may lack their batch axis, and lack the new values of the inputs that the model changes.
  void fit_answers(Tensors& answers, const Tensors& next) const {
    for (size_t i = 0; i < std::min(answers.size(), next.size()); ++i)
      answers[i] = api::with_batch_axis(answers[i], next[i].shape());
    if (forms_[1].name != "imported" || answers.size() >= next.size()) return;
    if (answers.size() + forms_[1].session->changed_input_count() < next.size())
      fail("each sample has {} in {}, but the model has {}", count_of(answers.size(), "output"), reference_.name,
           next.size());
    answers.insert(answers.end(), next.begin() + std::ssize(answers), next.end());
  }

  void pair_up() {
    const analysis::Errors errors(first_session().output_traits());
    for (size_t tested = 1; tested < forms_.size(); ++tested) {
      for (size_t reference = 0; reference < tested; ++reference) {
        if (forms_[reference].name != "imported") pairs_.push_back({reference, tested, errors});
      }
    }
  }

  analysis::Report report() const {
    analysis::Report report = {.input_list = options_.input_list.string(), .verdict = verdict()};
    for (const Form& form : forms_) {
      report.files.emplace_back(form.name, form.file.string());
      const auto count = static_cast<double>(form.sample_count);
      if (labels_) report.top1.push_back({form.name, form.sample_count, form.top1_sum / count});
      if (detector_) report.detections.push_back({form.name, form.detections});
      if (options_.scoring.metric) report.metric.push_back({form.name, form.sample_count, form.metric_sum / count});
    }
    for (const auto& [reference, tested, errors, sample_count] : pairs_) {
      report.comparisons.push_back({forms_[reference].name, forms_[tested].name, sample_count, errors.figures(),
                                    forms_[tested].session->place()});
    }
    return report;
  }

  /// Each form is set against the first.
  analysis::Verdict verdict() const {
    const Form& first = forms_.front();
    const Form& last = forms_.back();
    analysis::Verdict verdict = {.requirement = describe(analysis::kFloor),
                                 .reference = first.name == "float" ? pipeline::kImportedGraph : "the quantized model",
                                 .sample_count = first.sample_count,
                                 .compiled_count = last.name == "compiled" ? last.sample_count : 0,
                                 .ran_on = last.session->place(),
                                 .size = bytes_of(last.file).size()};
    if (!first.session) verdict.reference = reference_.name;
    const auto describe_sample = [&](size_t sample) { return list_.describe(sample); };
    for (const Pair& pair : pairs_) {
      if (pair.reference != 0) continue;
      const Form& tested = forms_[pair.tested];
      if (tested.name == "imported") {
        const std::optional<double> sqnr_db = pipeline::mismatch_in(pair.errors, tested.session->least_agreement_db());
        if (sqnr_db) verdict.problems.push_back(pipeline::describe_import_mismatch(verdict.reference, *sqnr_db));
      }
      add_problems(pair.errors.figures(), analysis::kFloor, tested.name, describe_sample, verdict);
      if (&tested != &last) continue;
      for (const auto& [sample, sqnr_db] : pair.errors.worst_samples())
        verdict.worst_samples.push_back({describe_sample(sample), sqnr_db, verdict.ran_on, sample});
    }
    if (last.name != "compiled") verdict.not_checked.emplace_back("a compiled file");
    if (first.name != "float")
      verdict.not_checked.push_back(format("what quantization has cost; {} names the float model", spelled("float")));
    return verdict;
  }

  const CompareOptions& options_;
  std::vector<Form> forms_;
  formats::InputList list_;
  pipeline::Reference reference_;
  std::optional<api::Labels> labels_;
  std::shared_ptr<tasks::Detector> detector_;
  std::vector<Pair> pairs_;
};

}  // namespace

CompareResult compare(const CompareOptions& options) {
  check_options(options);
  const std::vector<Path> models = {options.float_model.file(), options.quantized.file(), options.compiled.file()};
  OutputFolder folder(options.output_folder, {api::kReportNames}, models);
  folder.protect({options.scoring.labels.file(), options.scoring.annotations});
  const std::unique_ptr<device::Device> device = api::connect(options.device, options.qnn);
  std::optional<Comparer> comparer(std::in_place, options, device.get());
  folder.protect(comparer->list().files());
  analysis::Report report = comparer->run();
  const quant::Samples samples = comparer->samples();
  // The forms' memory is better spent on the layers.
  comparer.reset();
  if (options.per_layer) api::add_layers(layer_sources(options, samples.read(0)), samples, samples.numbers(), report);
  CompareResult result = api::save_report(report, models, folder);
  result.is_binding = !options.scoring.expected.empty();
  folder.commit();
  return result;
}

}  // namespace hexcast
