#pragma once

#include "hexcast/pipeline/model.h"
#include "hexcast/search/judge.h"

namespace hexcast::pipeline {

/// All of the user's samples, by number, and what each is for.
struct Dataset {
  quant::Samples samples;
  /// Names a sample for messages, such as "list.txt, line 3".
  std::function<std::string(size_t)> describe;
  std::vector<size_t> calibration = {};
  /// The samples that the labels and the metric are for.
  std::vector<size_t> measured = {};
  /// The number with which the list of the measured samples begins. A model with state starts afresh there.
  size_t first_of_list = 0;
};

/// How many samples are to be judged.
struct Effort {
  /// If this is false, only as many of the measured samples are judged as run quickly.
  bool measures_all = true;
  /// How many samples the compiled model runs on.
  /// If empty, it runs on all if the emulator is quick, and else on two or more.
  std::optional<size_t> compiled_count = 0;
  bool is_on_device = false;
  /// A target is judged on more of the calibration samples, as a model may go wrong on few inputs.
  bool has_target = false;
  /// A task makes its own samples, which fill its inputs to their ends.
  bool has_samples_of_task = false;
};

/// Returns the test samples in the order in which they must run, still without their answers. They include the measured
/// samples, the most extreme samples for the compiled model, and as many others as run quickly.
std::vector<search::TestSample> choose_test_samples(const ir::Graph& graph, const Dataset& dataset,
                                                    const Effort& effort);

/// How many samples the host engine runs in about a tenth of a second.
size_t quick_sample_count(const ir::Graph& graph);

/// How many samples the emulator runs in about ten seconds; at least two.
size_t emulated_sample_count(const ir::Graph& graph);

}  // namespace hexcast::pipeline
