#pragma once

#include "hexcast/formats/profile/etdump.h"
#include "hexcast/formats/profile/etrecord.h"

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

Spread spread_of(std::vector<double> values);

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

/// Builds the profile's tables. Runs with the same name and the same events are pooled. The record may be empty.
Profile tabulate(const etdump::Dump& dump, const etrecord::Record& record);

/// The time of each call of the method, in milliseconds.
std::vector<double> latencies_of(const etdump::Dump& dump);

std::string to_csv(const Profile& profile);

/// Returns a trace of the run of median length, in the JSON that Perfetto opens.
std::string to_trace(const etdump::Dump& dump, const etrecord::Record& record);

/// Returns an event's row, without its figures.
ProfileRow describe_event(const etdump::Event& event, const etrecord::Record& record);
bool is_operator(const etdump::Event& event);

}  // namespace hexcast::analysis
