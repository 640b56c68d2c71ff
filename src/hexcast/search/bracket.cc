#include "hexcast/search/bracket.h"

#include <cmath>

namespace hexcast::search {

Bracket::Bracket(const Steps& steps, const Judgement& without, const Judgement& with_all, const Target& target,
                 double tolerance, double negligible_cost)
    : target_(target),
      tolerance_(tolerance),
      negligible_cost_(negligible_cost),
      noise_left_(steps.size() + 1),
      cost_so_far_(steps.size() + 1),
      too_few_{0, noise_of(without)},
      enough_{steps.size(), noise_of(with_all)} {
  for (size_t i = 0; i < steps.size(); ++i) cost_so_far_[i + 1] = cost_so_far_[i] + steps[i].cost;
  for (size_t i = steps.size(); i > 0; --i) noise_left_[i - 1] = noise_left_[i] + steps[i - 1].noise;
}

double Bracket::noise_of(const Judgement& judgement) const {
  return std::pow(10, (target_.spare_db - judgement.margin_db) / 10);
}

std::optional<size_t> Bracket::next() const {
  if (too_few_.count + 1 >= enough_.count) return std::nullopt;
  const double most_left = noise_left_[too_few_.count];
  const double least_left = noise_left_[enough_.count];
  // The margins say nothing where a score decides, or where the target is out of reach.
  const bool has_line = std::isfinite(too_few_.noise) && too_few_.noise > 1 && enough_.noise <= 1;
  const size_t middle = (too_few_.count + enough_.count) / 2;
  if (!has_line || tolerance_ == 0 || cost_so_far_.back() == 0) return middle;

  const double slack = std::max(tolerance_ * cost_so_far_[enough_.count], negligible_cost_);
  if (cost_so_far_[enough_.count] - cost_so_far_[too_few_.count + 1] <= slack) return std::nullopt;
  if (std::abs(streak_) > 2 || !(most_left > least_left)) return middle;
  const double allowed = std::lerp(least_left, most_left, (1 - enough_.noise) / (too_few_.noise - enough_.noise));
  size_t count = too_few_.count + 1;
  // A count that saves next to nothing is not worth an attempt.
  while (noise_left_[count] > allowed && cost_so_far_[enough_.count] - cost_so_far_[count + 1] > slack) ++count;
  return count;
}

void Bracket::record(size_t count, const Judgement& judgement) {
  const bool meets = judgement.meets(target_);
  (meets ? enough_ : too_few_) = {count, noise_of(judgement)};
  streak_ = meets ? std::max(streak_, 0) + 1 : std::min(streak_, 0) - 1;
}

}  // namespace hexcast::search
