#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hexcast/analysis/detections.h"
#include "hexcast/analysis/layer.h"
#include "hexcast/analysis/timing.h"
#include "hexcast/analysis/verdict.h"

namespace hexcast::analysis {

/// The agreement of two forms of a model.
struct Comparison {
  std::string reference;  ///< "float" or "quantized"
  std::string tested;     ///< "quantized" or "compiled"; or "imported", or "fp16" for the host engine's stand-in
  size_t sample_count = 0;
  std::vector<OutputFigures> outputs;
  std::string compiled_on = "emulator";

  /// Returns a key such as "float_vs_quantized".
  std::string key() const { return reference + "_vs_" + tested; }
  /// The lowest SQNR of any float output or part; infinite if there is none.
  double float_sqnr_db() const;
  /// Like `float_sqnr_db`, but a model that returns only integers gets the SQNR at which a target
  /// allows that many wrong ones.
  double sqnr_db() const;
  /// Where the tested form ran.
  std::string source() const { return tested == "compiled" ? compiled_on : "host engine"; }
};

/// How one form of the model does by top-1 or by the caller's own metric.
struct Score {
  std::string form;
  size_t sample_count = 0;
  double mean = 0;
};

/// A further number, such as the "perplexity" of the "float" model.
struct Figure {
  std::string group;
  std::string name;
  double value;
  /// Half the width of a 95% confidence interval.
  std::optional<double> error_bar = std::nullopt;

  /// Returns text such as " ± 0.012", or nothing without an error bar.
  std::string describe_error_bar() const;
};

/// What the float and the quantized language model write after one prompt.
struct AnswerPair {
  std::string kind;
  std::string prompt;
  std::string in_floats;
  std::string quantized;
};

/// A language model's logits after one token.
struct Position {
  std::string token;
  double sqnr_db;
};

struct Report {
  /// Each form's name and file.
  std::vector<std::pair<std::string, std::string>> files;
  std::string input_list;
  std::vector<Comparison> comparisons;
  /// The top-1 scores are in percent.
  std::vector<Score> top1 = {};
  std::vector<Score> metric = {};
  /// The layers in execution order; empty unless the user asked for them.
  std::vector<Layer> layers = {};
  size_t layer_sample_count = 0;
  /// These three lists are for a language model. The notes say how its figures were measured.
  std::vector<Figure> figures = {};
  std::vector<Position> positions = {};
  std::vector<std::string> notes = {};
  std::optional<Verdict> verdict = std::nullopt;
  /// Whether advice may name 16-bit weights and fp16.
  bool has_16x16 = true;
  bool has_fp16 = true;
  /// For a detector: each form's detections, and the images to draw.
  std::vector<FormDetections> detections = {};
  std::vector<DrawnImage> worst_images = {};
  /// Only a build has this.
  std::optional<Timing> timing = std::nullopt;
  std::vector<AnswerPair> answers = {};

  /// Returns the comparison with this key, or null if there is none.
  const Comparison* find(std::string_view key) const;
  /// Returns the comparison that says most about the model to ship, or null if there is none.
  const Comparison* headline() const;
};

/// Sums the report up in one sentence.
std::string summary_of(const Report& report);
/// What is wrong with a layer, in a few words.
std::string cause_of(const Layer& layer);
/// What to try next, the most promising first.
std::vector<std::string> advice_for(const Report& report);

/// Renders the report as one HTML file that needs no network.
std::string to_html(const Report& report);

}  // namespace hexcast::analysis
