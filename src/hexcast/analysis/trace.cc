// Writes Chrome's trace events, whose times are in microseconds.

#include "hexcast/analysis/profile_tables.h"
#include "hexcast/base/json.h"

namespace hexcast::analysis {
namespace {

using etdump::Event;

constexpr int kRuntimeTrack = 1;
constexpr int kNpuTrack = 2;

const Event* whole_of(const etdump::Run& run) {
  const auto whole = std::ranges::find(run.events, etdump::kWholeMethod, &Event::name);
  return whole != run.events.end() ? &*whole : nullptr;
}

const etdump::Run* median_run(const etdump::Dump& dump) {
  std::vector<const etdump::Run*> runs;
  for (const etdump::Run& run : dump) {
    if (whole_of(run) != nullptr) runs.push_back(&run);
  }
  std::ranges::sort(runs, {}, [](const etdump::Run* run) { return whole_of(*run)->length(); });
  return runs.empty() ? nullptr : runs[runs.size() / 2];
}

Json title(std::string_view what, int track, std::string_view name) {
  return {{"ph", "M"}, {"name", what}, {"pid", 1}, {"tid", track}, {"args", {{"name", name}}}};
}

Json slice(const Event& event, const etrecord::Record& record, uint64_t start_ns, uint64_t length_ns) {
  const ProfileRow row = describe_event(event, record);
  Json details = {{"op_types", join(row.op_types, " ")}, {"module", join(row.modules, " ")}};
  if (event.is_delegated) details[row.unit] = static_cast<double>(event.length()) / 1e6;
  return {{"ph", "X"},
          {"name", event.name},
          {"pid", 1},
          {"tid", event.is_delegated ? kNpuTrack : kRuntimeTrack},
          {"ts", static_cast<double>(start_ns) / 1000},
          {"dur", static_cast<double>(length_ns) / 1000},
          {"args", details}};
}

/// QNN tells how many cycles each operator took, but not when.
/// So the operators divide the call's time, one after another.
void add_operators(const etdump::Run& run, const Event& call, uint64_t start, const etrecord::Record& record,
                   Json& slices) {
  std::vector<Event> operators;
  double cycles = 0;
  for (const Event& event : run.events) {
    if (event.is_delegated && event.instruction == call.instruction && is_operator(event) && event.length() > 0)
      cycles += static_cast<double>(operators.emplace_back(event).length());
  }
  for (const Event& event : operators) {
    const auto length = static_cast<uint64_t>(static_cast<double>(event.length()) / cycles * call.length());
    slices.push_back(slice(event, record, start, length));
    start += length;
  }
}

}  // namespace

std::string to_trace(const etdump::Dump& dump, const etrecord::Record& record) {
  const bool is_emulated = std::ranges::count(dump, etdump::kEmulatorMark, &etdump::Run::name) > 0;
  Json slices = {title("process_name", 0, is_emulated ? etdump::kEmulatorMark : "Device"),
                 title("thread_name", kRuntimeTrack, "CPU"),
                 title("thread_name", kNpuTrack, "NPU, by each operator's share of the cycles")};
  if (const etdump::Run* run = median_run(dump)) {
    for (const Event& event : run->events) {
      if (event.is_delegated) continue;
      const uint64_t start = event.start - whole_of(*run)->start;
      slices.push_back(slice(event, record, start, event.length()));
      if (event.name == etdump::kDelegateCall) add_operators(*run, event, start, record, slices);
    }
  }
  return json_text({{"traceEvents", slices}}, -1);
}

}  // namespace hexcast::analysis
