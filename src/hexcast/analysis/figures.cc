#include "hexcast/analysis/figures.h"

#include <algorithm>
#include <cmath>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

/// Near ties flip in proportion to the error's size. This factor allows 5% of them at 30 dB.
constexpr double kWrongShareAt0Db = 1.58;

class MarginList {
 public:
  MarginList(const Requirement& requirement, std::vector<Margin>& margins, std::string output)
      : requirement_(requirement), margins_(margins), output_(std::move(output)) {}

  void add_floats(const OutputFigures& figures) {
    const double needed = requirement_.sqnr_db;
    add_sqnr(figures.sqnr_db(), needed, "");
    add_sqnr(figures.balanced_db, needed, " if each sample counts alike");
    // Without a bound, the search for a target leaves this much room for fresh samples.
    constexpr double kUnknownDoubtDb = 6;
    const double bound = figures.bound_db.value_or(std::min(figures.sqnr_db(), figures.balanced_db) - kUnknownDoubtDb);
    if (requirement_.is_target) add_sqnr(bound, needed, " as its bound for fresh samples");
    if (figures.centred_db) {
      const std::string column = figures.centred_column ? format(" in column {},", *figures.centred_column) : "";
      add_sqnr(*figures.centred_db, needed - kOffsetAllowanceDb, column + " without the offset that all samples share");
    }
    add_sqnr(figures.worst_db, needed - kSampleAllowanceDb, " on one sample", figures.worst_sample);
  }

  void add_shares(const OutputFigures& figures) {
    // A floor may be judged on a single sample, and one near tie must not fail it.
    const int64_t forgiven = requirement_.is_target ? 0 : 1;
    add_share(figures.agreement, forgiven, figures.is_set ? 2 : 1, figures.is_set ? "top-k rows" : "values");
    add_share(figures.rare_agreement, 1, 2, "values other than the commonest");
    add_share(figures.ranking, 1, 1, "comparisons of scores");
  }

 private:
  void add_sqnr(double found, double needed, std::string_view condition, std::optional<size_t> sample = std::nullopt) {
    margins_.push_back(
        {found - needed,
         format("{} has {}{}, where {:.3g} dB are needed", output_, describe_sqnr(found), condition, needed), sample});
  }

  void add_share(const Share& share, int64_t forgiven, double leniency, std::string_view what) {
    if (share.count == 0) return;
    // Some ties are so near that no precision short of float32 settles them.
    constexpr double kLeastAllowed = 0.01;
    const double allowed =
        leniency * std::max(kWrongShareAt0Db * std::pow(10, -requirement_.sqnr_db / 20), kLeastAllowed);
    margins_.push_back({20 * std::log10(allowed / share.wrong(forgiven)),
                        format("{} agrees in {:.1f}% of its {}, where {:.1f}% are needed", output_, share.percent(),
                               what, 100 * (1 - allowed))});
  }

  const Requirement& requirement_;
  std::vector<Margin>& margins_;
  std::string output_;
};

}  // namespace

double Share::wrong(int64_t forgiven) const {
  return count > 0 ? static_cast<double>(std::max<int64_t>(count - right - forgiven, 0)) / static_cast<double>(count)
                   : 0;
}

std::string describe(const Requirement& requirement) {
  return format("{} of {} dB", requirement.is_target ? "a target" : "the floor", requirement.sqnr_db);
}

double decibels_for_wrong_share(double share) { return 20 * std::log10(kWrongShareAt0Db / share); }

double OutputFigures::sqnr_db() const {
  return part_sqnr_db.empty() ? decibels_for_wrong_share(agreement.wrong()) : std::ranges::min(part_sqnr_db);
}

std::vector<Margin> margins_of(const std::vector<OutputFigures>& outputs, const Requirement& requirement) {
  std::vector<Margin> margins = {{OutputFigures::kExact, "nothing differs"}};
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputFigures& figures = outputs[i];
    const std::string name = outputs.size() > 1 ? format("output {}", i) : "the output";
    if (figures.has_nan_in_reference) {
      margins.push_back({-OutputFigures::kExact, format("{} of the reference has NaN, so it proves nothing", name),
                         figures.worst_sample});
      continue;
    }
    MarginList list(requirement, margins, name);
    if (!figures.part_sqnr_db.empty()) list.add_floats(figures);
    list.add_shares(figures);
  }
  std::ranges::stable_sort(margins, {}, &Margin::decibels);
  return margins;
}

}  // namespace hexcast::analysis
