#pragma once

#include <string>
#include <vector>

namespace hexcast::analysis {

/// The distribution of a measurement. Percentiles interpolate linearly, as those of ExecuTorch's Inspector do.
struct Spread {
  size_t count = 0;
  double p10 = 0;
  double p50 = 0;
  double p90 = 0;
  double mean = 0;
  double min = 0;
  double max = 0;
};

struct ProfileRow {
  /// The name of its runs, such as "Execute".
  std::string block;
  std::string name;
  /// "ms" for the runtime's own events; "Mcycles" for an operator on the NPU.
  std::string unit;
  bool is_delegated = false;
  std::vector<std::string> op_types = {};
  std::vector<std::string> modules = {};
  Spread spread = {};
};

struct Profile {
  std::vector<std::string> notes;
  /// The rows for whole calls: a method's, a delegate's, and the totals that a delegate reports for its own work.
  std::vector<ProfileRow> totals;
  /// These three lists have the most costly row first, within each unit.
  std::vector<ProfileRow> operators;
  std::vector<ProfileRow> op_types;
  std::vector<ProfileRow> modules;
};

}  // namespace hexcast::analysis
