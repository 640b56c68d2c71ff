#pragma once

#include "hexcast/pipeline/model.h"
#include "hexcast/search/judge.h"

namespace hexcast::pipeline {

/// All of the user's samples, by number, and what each is for.
struct Dataset {
  quant::Samples samples;
  /// "list.txt, line 3"
  std::function<std::string(size_t)> describe;
  std::vector<size_t> calibration = {};
  /// Those that the labels and the metric are for.
  std::vector<size_t> measured = {};
  /// The number with which the list of the measured samples begins. A model with state starts afresh there.
  size_t first_of_list = 0;
};

/// How many samples are to be judged.
struct Effort {
  /// Otherwise only as many of the measured samples as are quick.
  bool measures_all = true;
  /// For the compiled model. If empty, all samples if the emulator is quick on them, and else two or more.
  std::optional<size_t> compiled_count = 0;
  bool is_on_device = false;
};

/// In the order in which they must run, and still without their answers. The measured ones are among them; so are the
/// most extreme ones, for the compiled model; and then as many others as are quick.
std::vector<search::TestSample> choose_test_samples(const ir::Graph& graph, const Dataset& dataset,
                                                    const Effort& effort);

/// How many samples the host engine runs in about a tenth of a second.
size_t quick_sample_count(const ir::Graph& graph);

/// How many the emulator runs in about ten seconds; at least two.
size_t emulated_sample_count(const ir::Graph& graph);

}  // namespace hexcast::pipeline
