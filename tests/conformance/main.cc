// hexcast-conformance: runs the sweep on the emulator, and exits with 1 if anything is wrong.

#include <CLI/CLI.hpp>
#include <atomic>
#include <cstdio>

#include "check.h"
#include "hexcast/base/error.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/side_by_side.h"
#include "planted.h"

namespace hexcast::conformance {
namespace {

struct Flags {
  std::vector<std::string> families;
  std::vector<std::string> chips = split(kChips, ' ');
  std::vector<std::string> precisions;
  std::vector<std::string> cases;
  std::string without;
  std::vector<std::string> language_model;
  uint64_t seed = 0;
  bool only_lists = false;
  bool only_faults = false;
  bool prints_table = false;
  bool plants = false;
};

void print(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

bool is_chosen(const std::vector<std::string>& chosen, const std::string& name) {
  return chosen.empty() || std::ranges::count(chosen, name) > 0;
}

std::vector<Case> cases_for(const Flags& flags) {
  std::vector<Case> cases;
  for (const std::string& text : flags.cases) cases.push_back(Case::parse(text));
  if (!cases.empty()) return cases;
  for (const std::string& name : flags.families) family_of({name});
  for (const Family& family : families()) {
    for (const std::string& chip : flags.chips) {
      for (const std::string& precision : split(family.precisions, ' ')) {
        if (is_chosen(flags.families, family.name) && is_chosen(flags.precisions, precision))
          std::ranges::copy(cases_of(family, chip, precision, flags.seed), std::back_inserter(cases));
      }
    }
  }
  return cases;
}

passes::Workarounds workarounds_for(const Flags& flags) {
  if (flags.without.empty()) return {};
  const auto rows = passes::npu_faults();
  const auto row = std::ranges::find(rows, flags.without, &passes::FaultRow::name);
  if (row == rows.end()) throw UsageError(format("the table has no fault {}", flags.without));
  return {row->fault};
}

size_t sweep(const Flags& flags) {
  const std::vector<Case> cases = cases_for(flags);
  const passes::Workarounds workarounds = workarounds_for(flags);
  std::vector<Finding> findings(cases.size());
  run_side_by_side("Sweeping", cases.size(), thread_count(), [&](size_t i) {
    findings[i] = check(cases[i], workarounds);
    if (!findings[i].failure.empty()) print(format("FAIL {}: {}\n", cases[i].text(), findings[i].failure));
  });
  std::set<std::string> explained;
  std::vector<Case> to_explain;
  size_t failures = 0;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (findings[i].failure.empty()) continue;
    ++failures;
    // Of the sweep's failures, one for each op and precision is shrunk.
    const Case& failing = cases[i];
    const std::string op = failing.knobs.contains("op") ? failing.get("op") : "";
    const bool is_first = explained.insert(format("{} {} {}", failing.family, op, failing.get("precision"))).second;
    if (!flags.only_lists && (is_first || !flags.cases.empty())) to_explain.push_back(failing);
  }
  run_side_by_side("Shrinking", to_explain.size(), thread_count(), [&](size_t i) {
    print(format("{}\n{}", to_explain[i].text(), explain(to_explain[i], workarounds)));
  });
  print(format("{} of {} fail; {} ran partly on the CPU\n", failures, count_of(cases.size(), "case"),
               std::ranges::count(findings, true, &Finding::uses_cpu)));
  return failures;
}

/// Whether each row's workaround works on every chip, and the row names the chips that need it.
size_t check_table(const Flags& flags) {
  const auto rows = passes::npu_faults();
  std::atomic<size_t> failures = 0;
  run_side_by_side("Checking the table", rows.size(), thread_count(), [&](size_t i) {
    for (const std::string& chip : flags.chips) {
      const Case reproducer = reproducer_of(rows[i].fault).with("chip", chip);
      // These chips multiply no two 16-bit tensors, and have no other factor to convert to.
      if (chip == "v68" && reproducer.knobs.contains("factor")) continue;
      std::string failure = check(reproducer).failure;
      const bool shows = !check(reproducer, {rows[i].fault}).failure.empty();
      if (shows != (rows[i].chips.find(chip) != std::string_view::npos))
        failure += shows ? "its row does not name this chip" : "it is right without its workaround";
      if (failure.empty()) continue;
      ++failures;
      print(format("FAIL {} on {}: {}\n", rows[i].name, chip, failure));
    }
  });
  print(format("{} in the table's {}\n", count_of(failures, "error"), count_of(rows.size(), "row")));
  return failures;
}

/// Whether the check of a build finds and repairs each fault, once its workaround is left out.
size_t plant_faults(const Flags& flags) {
  std::vector<passes::FaultRow> rows;
  std::ranges::copy_if(passes::npu_faults(), std::back_inserter(rows), [&](const passes::FaultRow& row) {
    return flags.without.empty() || std::ranges::count(split(flags.without, ','), row.name) > 0;
  });
  constexpr std::array kOutcomes = {"harmless", "repaired", "refused", "MISSED"};
  std::vector<Planted> results(rows.size());
  run_side_by_side("Planting faults", rows.size(), thread_count(), [&](size_t i) {
    results[i] = plant(rows[i].fault);
    print(format("{:<9} {}: {}{}\n", kOutcomes.at(static_cast<size_t>(results[i].outcome)), rows[i].name,
                 results[i].details, results[i].blames_innocent ? "; BLAMES AN INNOCENT NODE" : ""));
  });
  const auto count = [&](Planted::Outcome outcome) { return std::ranges::count(results, outcome, &Planted::outcome); };
  using enum Planted::Outcome;
  print(format("{} harmless, {} repaired, {} refused, {} missed; {} have a minimal case that shows the fault\n",
               count(Harmless), count(Repaired), count(Refused), count(Missed),
               std::ranges::count(results, true, &Planted::has_reproducing_case)));
  return count(Missed) + std::ranges::count(results, true, &Planted::blames_innocent);
}

int run(int argc, char** argv) {
  Flags flags;
  CLI::App app("Runs every op that hexcast emits on the emulator, against a reference in doubles.");
  app.add_option("families", flags.families, "Only these families of cases");
  app.add_option("--chips", flags.chips, "HTP versions")->check(CLI::IsMember(flags.chips));
  app.add_option("--precisions", flags.precisions, "fp16, 16 or 8")->check(CLI::IsMember({"fp16", "16", "8"}));
  app.add_option("--seed", flags.seed, "For other draws of shapes and attributes");
  app.add_option("--case", flags.cases, "Only this case, as a failure prints it");
  app.add_option("--without", flags.without, "Leaves out the workaround of this fault");
  app.add_flag("--no_explain", flags.only_lists, "Lists failures, and does not shrink them");
  app.add_flag("--faults", flags.only_faults, "Only checks the table of faults");
  app.add_flag("--table", flags.prints_table, "Prints the table of faults for docs/npu.md");
  app.add_flag("--planted", flags.plants,
               "Builds a model with each fault, or with those of --without, and no workaround");
  app.add_option("--planted_llm", flags.language_model,
                 "CHECKPOINT BUNDLE SCHEME: builds a language model without the workaround of --without")
      ->expected(3);
  CLI11_PARSE(app, argc, argv);
  if (flags.prints_table) {
    print(passes::fault_table());
    return 0;
  }
  if (!flags.language_model.empty()) {
    const analysis::Verdict verdict = plant_in_language_model(workarounds_for(flags), flags.language_model[0],
                                                              flags.language_model[1], flags.language_model[2]);
    for (const analysis::NpuFault& fault : verdict.faults) print(fault.describe() + "\n");
    print(format("{}\n{}\n", verdict.summary(), join(verdict.problems, "\n")));
    return verdict.has_passed() ? 0 : 3;
  }
  if (flags.plants) return plant_faults(flags) == 0 ? 0 : 1;
  const bool is_whole =
      flags.families.empty() && flags.cases.empty() && flags.without.empty() && flags.precisions.empty();
  const size_t failures =
      (is_whole || flags.only_faults ? check_table(flags) : 0) + (flags.only_faults ? 0 : sweep(flags));
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace hexcast::conformance

int main(int argc, char** argv) {
  try {
    return hexcast::conformance::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
