#pragma once

#include "hexcast/search/judgement.h"
#include "hexcast/search/steps.h"

namespace hexcast::search {

/// Narrows down how many of the first steps a target needs. The steps' noises add up, so two measured margins tell
/// where the target lies between them, in fewer attempts than bisection takes.
class Bracket {
 public:
  /// The judgements are those without any step, and with all. With a `tolerance`, the bracket closes once the steps in
  /// it cost less than this share of those before them, or less than `negligible_cost`.
  Bracket(const Steps& steps, const Judgement& without, const Judgement& with_all, const Target& target,
          double tolerance, double negligible_cost = 0);

  /// Returns the number of steps to try next, or nothing once the bracket is closed.
  std::optional<size_t> next() const;
  void record(size_t count, const Judgement& judgement);

 private:
  struct End {
    size_t count;
    /// The measured noise, as a share of the most that the target allows.
    double noise;
  };

  double noise_of(const Judgement& judgement) const;

  Target target_;
  double tolerance_;
  double negligible_cost_;
  /// For each number of steps: the estimated noise that the later steps remove, and the cost of the earlier ones.
  std::vector<double> noise_left_;
  std::vector<double> cost_so_far_;
  End too_few_;
  End enough_;
  /// How often in a row one end has moved. It is positive for `enough_`.
  int streak_ = 0;
};

}  // namespace hexcast::search
