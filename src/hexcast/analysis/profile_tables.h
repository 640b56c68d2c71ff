#pragma once

#include "hexcast/analysis/profile.h"
#include "hexcast/formats/profile/etdump.h"
#include "hexcast/formats/profile/etrecord.h"

namespace hexcast::analysis {

Spread spread_of(std::vector<double> values);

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
