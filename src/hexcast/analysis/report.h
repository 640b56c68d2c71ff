#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hexcast::analysis {

/// The agreement of two forms of a model.
struct Comparison {
  std::string reference;  ///< "float" or "quantized"
  std::string tested;     ///< "quantized" or "compiled"
  size_t sample_count = 0;
  std::vector<double> output_sqnr_db;

  /// "float_vs_quantized"
  std::string key() const { return reference + "_vs_" + tested; }
  /// The lowest output counts.
  double sqnr_db() const;
  /// Where the tested form ran: "host engine" or "emulator".
  std::string source() const { return tested == "compiled" ? "emulator" : "host engine"; }
};

struct Report {
  /// Each form's name and file.
  std::vector<std::pair<std::string, std::string>> files;
  std::string input_list;
  std::vector<Comparison> comparisons;
};

/// JSON has no infinity, so ±999 dB stands for it.
std::string to_json(const Report& report);
std::string to_html(const Report& report);

}  // namespace hexcast::analysis
