#pragma once

#include "hexcast/api/plan.h"
#include "hexcast/api/provenance.h"
#include "hexcast/device/device.h"
#include "hexcast/pipeline/steps.h"
#include "hexcast/tasks/detection/detector.h"

// From a command's options to the samples, the checker and the target of the pipeline.

namespace hexcast::api {

/// The input list, and then the samples of the eval list if there is one.
struct SampleLists {
  SampleLists(const ir::Graph& graph, const QuantizeOptions& options, size_t hold_out_period);

  /// Keeps every `period`th sample of the input list out of calibration. With 0, none stays out.
  void hold_out(size_t period);
  std::vector<Path> files() const;

  formats::InputList input_list;
  formats::InputList measured_list;
  pipeline::Dataset dataset;
};

inline const SampleSource& measured_list_of(const QuantizeOptions& options) {
  return options.eval_list.empty() ? options.input_list : options.eval_list;
}

/// The files that the options name, but for the samples.
inline std::vector<Path> inputs_of(const QuantizeOptions& options) {
  std::vector<Path> inputs = files_of(options.model);
  inputs.insert(inputs.end(), {options.settings.recipe, options.scoring.labels.file(), options.scoring.annotations});
  return inputs;
}

/// The chip, and the preprocessing if it was given or if the samples are photos.
Provenance provenance_for(const QuantizeOptions& options, const SampleLists& lists);

std::shared_ptr<tasks::Detector> make_detector(const Scoring& scoring, const formats::InputList& samples);

pipeline::Checker make_checker(const pipeline::Model& model, const SampleLists& lists, const QuantizeOptions& options,
                               const Plan& plan, const pipeline::Effort& effort, const device::Device* device);

/// On the device, or on the emulator if that is null.
pipeline::RunProgram runner_on(const QnnOptions& qnn, device::Device* device, const std::string& method = {});

/// The host's emulator or NPU, or the device's own description.
std::string place_of(const device::Device* device);

/// Null if none is named. The device must suit the chip.
std::unique_ptr<device::Device> connect_for(const CompileOptions& options);

/// Fails on options for photos where there are none.
void require_photos_for(const Preprocessing& steps, const std::vector<const formats::InputList*>& lists);

}  // namespace hexcast::api
