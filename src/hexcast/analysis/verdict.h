#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/analysis/figures.h"
#include "hexcast/ir/note.h"

namespace hexcast::analysis {

/// A node that the NPU computes wrongly, or fails to compile.
struct NpuFault {
  std::string tensor;
  /// The note's reason says what goes wrong.
  NodeNote node;
  /// "fp16", "cpu" or a form of the graph; empty if nothing helped.
  std::string repair = {};
  /// The folder with a small model that has such a node and random weights, and with its inputs.
  std::string case_folder = {};
  /// Whether that model shows the fault too.
  bool is_reproduced = false;

  std::string describe() const;
};

struct SampleFigure {
  std::string name;
  double sqnr_db = 0;
  std::string ran_on;
  /// The sample's position in its dataset.
  size_t number = 0;
};

inline constexpr const char* kFileNotChecked = "the compiled file, which did not run";

/// Whether a model was shown to be right, and how.
struct Verdict {
  /// A phrase such as "a target of 30 dB".
  std::string requirement = {};
  /// A phrase such as "the graph as imported".
  std::string reference = {};
  /// The reasons why the model was not shown to be right, the gravest first.
  std::vector<std::string> problems = {};
  std::vector<std::string> not_checked = {};

  size_t sample_count = 0;
  /// The number of distinct samples that calibration has not seen, and the number that the compiled model ran on.
  size_t fresh_count = 0;
  size_t compiled_count = 0;
  /// Where the last form of the model ran.
  std::string ran_on = {};
  /// The SQNR on fresh samples is at least this, with 95% confidence.
  std::optional<double> bound_db = std::nullopt;
  /// The mean drop in top-1 or in the user's metric is at most this, with 95% confidence.
  std::optional<double> drop_bound = std::nullopt;
  /// The size in bytes of the file to ship.
  uint64_t size = 0;
  std::string chip = {};
  NodeNotes on_cpu = {};
  std::vector<NpuFault> faults = {};
  std::vector<SampleFigure> worst_samples = {};

  bool has_passed() const { return problems.empty(); }
  /// One sentence that begins with PASS, FAIL or NOT CHECKED.
  std::string summary() const;
  /// Returns a phrase such as "32 samples, 8 of them fresh, on the emulator".
  std::string describe_samples() const;
  /// Describes the confidence bounds for fresh samples; empty if there are none.
  std::vector<std::string> describe_bounds() const;
};

/// Adds the worst ways in which a form of the model misses the requirement. Returns the worst miss, in dB.
double add_problems(const std::vector<OutputFigures>& outputs, const Requirement& requirement, const std::string& form,
                    const std::function<std::string(size_t)>& describe_sample, Verdict& verdict);

}  // namespace hexcast::analysis
