#include "hexcast/analysis/profile_tables.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

using etdump::Event;

/// A row with its figure in each run.
struct TimedRow {
  ProfileRow row;
  std::vector<double> values;
};

/// ExecuTorch's Inspector reads every figure as nanoseconds, and shows milliseconds.
/// hexcast shows the same number, and names the true unit.
double figure_of(const Event& event) { return static_cast<double>(event.length()) / 1e6; }

/// QNN puts the unit at the end of a name. Other delegates use the runtime's clock.
std::string unit_of(const Event& event) {
  const std::map<std::string, std::string> units = {
      {"(cycles)", "Mcycles"}, {"(us)", "s"}, {"(bytes)", "MB"}, {"(count)", "millions"}};
  for (const auto& [ending, unit] : units) {
    if (event.is_delegated && event.name.ends_with(ending)) return unit;
  }
  return "ms";
}

etrecord::Handles handles_of(const Event& event, const etrecord::Record& record) {
  if (!event.is_delegated) {
    const auto found = record.instructions.find(event.instruction);
    return found != record.instructions.end() && is_operator(event) ? found->second : etrecord::Handles();
  }
  const auto events = record.delegates.find(event.instruction);
  if (events == record.delegates.end()) return {};
  if (events->second.contains(event.name)) return events->second.at(event.name);
  // ExecuTorch's own records hold only a part of QNN's names.
  std::pair<std::string, etrecord::Handles> longest;
  for (const auto& [part, handles] : events->second) {
    if (part.size() > longest.first.size() && event.name.find(part) != std::string::npos) longest = {part, handles};
  }
  return longest.second;
}

void add_once(const std::vector<std::string>& names, std::vector<std::string>& list) {
  for (const std::string& name : names) {
    if (std::ranges::count(list, name) == 0) list.push_back(name);
  }
}

/// If an event repeats within a run, only the last one is kept, as in ExecuTorch's Inspector.
std::vector<Event> distinct_events(const etdump::Run& run) {
  std::vector<Event> events;
  std::map<std::pair<std::string, int32_t>, size_t> places;
  for (const Event& event : run.events) {
    // An OPERATOR_CALL only wraps a kernel's own event.
    if (event.name == "OPERATOR_CALL") continue;
    const auto [place, is_new] = places.emplace(std::pair(event.name, event.instruction), events.size());
    if (is_new) events.emplace_back();
    events[place->second] = event;
  }
  return events;
}

struct Block {
  std::string name;
  std::vector<Event> events;
  /// The figures, indexed by event and then by run.
  std::vector<std::vector<double>> values;
};

std::vector<Block> gather_blocks(const etdump::Dump& dump) {
  const auto identity = [](const Event& event) { return std::tie(event.name, event.instruction); };
  std::vector<Block> blocks;
  for (const etdump::Run& run : dump) {
    const std::vector<Event> events = distinct_events(run);
    auto block = std::ranges::find_if(blocks, [&](const Block& each) {
      return each.name == run.name && std::ranges::equal(each.events, events, {}, identity, identity);
    });
    if (block == blocks.end())
      block = blocks.insert(block, {run.name, events, std::vector<std::vector<double>>(events.size())});
    for (size_t i = 0; i < events.size(); ++i) block->values[i].push_back(figure_of(events[i]));
  }
  return blocks;
}

/// Adds up the operators that have the same op types, or the same modules, run by run.
void add_sums(const std::vector<TimedRow>& operators, std::vector<std::string> ProfileRow::* key,
              std::vector<ProfileRow>& rows) {
  std::map<std::pair<std::string, std::string>, TimedRow> sums;
  for (const auto& [row, values] : operators) {
    std::string name = join(row.*key, ", ");
    if (name.empty()) name = (row.*key).empty() ? "(unknown)" : "(top module)";
    const TimedRow empty = {{row.block, name, row.unit, row.is_delegated}, std::vector<double>(values.size())};
    TimedRow& sum = sums.try_emplace({name, row.unit}, empty).first->second;
    add_once(row.op_types, sum.row.op_types);
    if (key == &ProfileRow::modules) sum.row.modules = row.modules;
    std::ranges::transform(sum.values, values, sum.values.begin(), std::plus{});
  }
  for (const auto& [name, sum] : sums) rows.emplace_back(sum.row).spread = spread_of(sum.values);
}

/// A spreadsheet would run a text that starts like a formula.
std::string csv_text(const std::string& text) {
  const bool is_like_formula = text.find_first_of("=+-@\t\r") == 0;
  return format("\"{}{}\"", is_like_formula ? "'" : "", replaced(text, "\"", "\"\""));
}

}  // namespace

Spread spread_of(std::vector<double> values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  const auto percentile = [&](double share) {
    const double place = share * static_cast<double>(values.size() - 1);
    const auto below = static_cast<size_t>(place);
    return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
  };
  const double mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  return {values.size(), percentile(0.1), percentile(0.5), percentile(0.9), mean, values.front(), values.back()};
}

bool is_operator(const Event& event) {
  if (!event.is_delegated) return event.name.starts_with(etdump::kKernelPrefix);
  return event.name.find("OpId_") != std::string::npos || unit_of(event) == "ms";
}

ProfileRow describe_event(const Event& event, const etrecord::Record& record) {
  ProfileRow row = {"", event.name, unit_of(event), event.is_delegated};
  for (const int32_t handle : handles_of(event, record)) {
    for (auto [node, end] = record.nodes.equal_range(handle); node != end; ++node) {
      add_once({node->second.op}, row.op_types);
      add_once({node->second.module}, row.modules);
    }
  }
  return row;
}

Profile tabulate(const etdump::Dump& dump, const etrecord::Record& record) {
  Profile profile;
  for (const Block& block : gather_blocks(dump)) {
    if (block.name == etdump::kEmulatorMark) profile.notes.push_back(block.name);
    std::vector<TimedRow> operators;
    for (size_t i = 0; i < block.events.size(); ++i) {
      ProfileRow row = describe_event(block.events[i], record);
      row.block = block.name;
      row.spread = spread_of(block.values[i]);
      if (is_operator(block.events[i])) operators.push_back({row, block.values[i]});
      (is_operator(block.events[i]) ? profile.operators : profile.totals).push_back(row);
    }
    if (record.nodes.empty()) continue;
    add_sums(operators, &ProfileRow::op_types, profile.op_types);
    add_sums(operators, &ProfileRow::modules, profile.modules);
  }
  for (std::vector<ProfileRow>* rows : {&profile.operators, &profile.op_types, &profile.modules})
    std::ranges::stable_sort(*rows, {}, [](const ProfileRow& row) { return std::pair(row.unit, -row.spread.mean); });
  return profile;
}

std::vector<double> latencies_of(const etdump::Dump& dump) {
  std::vector<double> latencies;
  for (const etdump::Run& run : dump) {
    const auto whole = std::ranges::find(run.events, etdump::kWholeMethod, &Event::name);
    if (whole != run.events.end()) latencies.push_back(figure_of(*whole));
  }
  return latencies;
}

std::string to_csv(const Profile& profile) {
  std::string text = "table,block,name,unit,runs,p10,p50,p90,mean,min,max,op_types,modules,delegated,note\n";
  for (const auto& [table, rows] : {std::pair("total", &profile.totals),
                                    {"operator", &profile.operators},
                                    {"op_type", &profile.op_types},
                                    {"module", &profile.modules}}) {
    for (const ProfileRow& row : *rows) {
      const Spread& spread = row.spread;
      text += format("{},{},{},{},{},", table, csv_text(row.block), csv_text(row.name), row.unit, spread.count);
      text += format("{},{},{},{},{},{},", spread.p10, spread.p50, spread.p90, spread.mean, spread.min, spread.max);
      text += format("{},{},{},{}\n", csv_text(join(row.op_types, " ")), csv_text(join(row.modules, " ")),
                     row.is_delegated, csv_text(join(profile.notes, " ")));
    }
  }
  return text;
}

}  // namespace hexcast::analysis
