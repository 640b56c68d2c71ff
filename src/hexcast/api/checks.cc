#include "hexcast/api/checks.h"

#include "hexcast/api/labels.h"
#include "hexcast/api/open_model.h"
#include "hexcast/api/reference.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/sessions/run_samples.h"

namespace hexcast::api {
namespace {

formats::InputList open_list(const SampleSource& source, const ir::Graph& graph, const QuantizeOptions& options) {
  return {source, input_specs(graph), options.preprocessing, formats::InputList::Nan::Fails};
}

/// The user's scores number a sample as its list does.
search::Scorer scorer_of(const std::string& name, const Metric& metric, size_t first, std::optional<double> drop) {
  return {name,
          [=](size_t sample, const Tensors& /*reference*/, const Tensors& outputs) {
            return metric(sample - first, outputs);
          },
          drop};
}

}  // namespace

SampleLists::SampleLists(const ir::Graph& graph, const QuantizeOptions& options, size_t hold_out_period)
    : input_list(open_list(options.input_list, graph, options)),
      measured_list(options.eval_list.empty() ? input_list : open_list(options.eval_list, graph, options)) {
  const size_t first = options.eval_list.empty() ? 0 : input_list.size();
  dataset.first_of_list = first;
  dataset.samples = {first + measured_list.size(), [first, inputs = input_list, measured = measured_list](size_t i) {
                       return i < first ? inputs.read(i) : measured.read(i - first);
                     }};
  dataset.describe = [first, inputs = input_list, measured = measured_list](size_t i) {
    return i < first ? inputs.describe(i) : measured.describe(i - first);
  };
  // This thread reads the first of each list, so that the user hears any warning.
  input_list.read(0);
  measured_list.read(0);
  hold_out(hold_out_period);
}

void SampleLists::hold_out(size_t period) {
  const size_t first = dataset.first_of_list;
  period = std::min(period, input_list.size());
  dataset.calibration.clear();
  dataset.measured.clear();
  for (size_t i = 0; i < input_list.size(); ++i) {
    if (period <= 1 || (i + 1) % period != 0) {
      dataset.calibration.push_back(i);
    } else if (first == 0) {
      dataset.measured.push_back(i);
    }
  }
  if (!dataset.measured.empty()) return;
  for (size_t i = first; i < dataset.samples.count; ++i) dataset.measured.push_back(i);
}

std::vector<Path> SampleLists::files() const {
  std::vector<Path> all = input_list.files();
  if (dataset.first_of_list > 0) std::ranges::copy(measured_list.files(), std::back_inserter(all));
  return all;
}

Provenance provenance_for(const QuantizeOptions& options, const SampleLists& lists) {
  const bool has_steps = is_given(options.preprocessing) || lists.input_list.has_photos();
  return {options.chip, has_steps ? std::optional(options.preprocessing) : std::nullopt};
}

std::shared_ptr<tasks::Detector> make_detector(const Scoring& scoring, const formats::InputList& samples) {
  if (scoring.annotations.empty()) refuse_changed(scoring, "class_numbers", "without " + spelled("annotations"));
  return std::make_shared<tasks::Detector>(samples, scoring.detector.empty() ? "auto" : scoring.detector,
                                           scoring.annotations, scoring.class_numbers);
}

pipeline::Checker make_checker(const pipeline::Model& model, const SampleLists& lists, const QuantizeOptions& options,
                               const Plan& plan, const pipeline::Effort& effort, const device::Device* device) {
  const Scoring& scoring = options.scoring;
  const AccuracyTarget target = plan.target.value_or(AccuracyTarget());
  const size_t first = lists.dataset.first_of_list;
  std::vector<Shape> shapes;
  for (const ir::ValueId id : std::span(model.imported.outputs).first(model.imported.user_output_count()))
    shapes.push_back(model.imported.type(id).shape);
  pipeline::CheckOptions check = {.reference = reference_for(scoring, first, lists.measured_list.size(), shapes,
                                                             model.rewritten.signature.changed_inputs.size()),
                                  .effort = effort,
                                  .compiled_on = place_of(device)};
  if (target.sqnr_db) check.requirement = {*target.sqnr_db, true};

  std::optional<Labels> labels;
  if (!scoring.labels.empty()) {
    labels.emplace(scoring.labels, lists.measured_list);
    const Metric top1 = [all = *labels](size_t sample, const Tensors& outputs) { return all.top1(sample, outputs); };
    check.scorers.push_back(scorer_of(pipeline::kTop1, top1, first, target.top1_drop));
  }
  if (scoring.metric) check.scorers.push_back(scorer_of("your metric", scoring.metric, first, target.metric_drop));
  const auto detector =
      scoring.names_detector() || target.map_drop ? make_detector(scoring, lists.measured_list) : nullptr;
  if (detector) {
    const auto detect = [detector, first](size_t sample, const Tensors& reference, const Tensors& outputs) {
      return detector->detect(sample - first, reference, outputs);
    };
    check.scorers.push_back({"mAP", detect, target.map_drop});
  }

  pipeline::Checker checker(model, lists.dataset, std::move(check));
  if (detector) detector->require_meaningful_reference();
  if (!labels) return checker;
  for (const search::TestSample& test : checker.judge().tests()) {
    if (test.number >= first) labels->add_float_outputs(test.number - first, test.reference);
  }
  labels->require_better_than_chance();
  return checker;
}

pipeline::RunProgram runner_on(const QnnOptions& qnn, device::Device* device, const std::string& method) {
  return [=](const pte::Program& program, const quant::Samples& samples) {
    std::optional<TemporaryFolder> folder;
    Path file = "the compiled model";
    if (device != nullptr) {
      file = folder.emplace().path() / "model.pte";
      pte::write_pte(file, program);
      device->prepare_for(sessions::needs_of(file, program, resolve(qnn)));
    }
    return sessions::run_samples(file, program, method, resolve(qnn), device, samples.count, samples.read);
  };
}

std::string place_of(const device::Device* device) { return device != nullptr ? device->place() : qnn::kHostPlace; }

std::unique_ptr<device::Device> connect_for(const CompileOptions& options) {
  refuse_unused_device_options(options.device, true);
  if (options.device.is_given())
    refuse_changed(options, "emulate", format("with {}, as the device takes the emulator's place", spelled("device")));
  std::unique_ptr<device::Device> device = connect(options.device, options.qnn);
  if (device) device->prepare_for({.chip = resolve(options.chip), .sdk_version = qnn_version(options.qnn)});
  return device;
}

void require_photos_for(const Preprocessing& steps, const std::vector<const formats::InputList*>& lists) {
  if (std::ranges::none_of(lists, &formats::InputList::has_photos))
    refuse_changed(steps, Preprocessing::kGroup,
                   format("on {}, which has tensors and no photos; leave it out", lists.front()->name()));
}

}  // namespace hexcast::api
