#include "hexcast/search/time_limit.h"

#include <set>

namespace hexcast::search {
namespace {

/// Returns the position of the finest mix within the time, or 0.
size_t finest_within(const std::vector<Mix>& mixes, double milliseconds) {
  const auto beyond = std::ranges::upper_bound(mixes, milliseconds, {}, &Mix::milliseconds);
  return std::max<ptrdiff_t>(beyond - mixes.begin() - 1, 0);
}

}  // namespace

double find_finest_that_fits(const std::vector<Mix>& mixes, double milliseconds,
                             const std::function<double(const Mix&)>& compiled_time_of) {
  constexpr int kRoundsOfGuesses = 3;
  constexpr double kErrorOfGuess = 1.1;
  // The mixes from `first` up to `end` may still be the finest that fits.
  size_t first = 0;
  size_t end = mixes.size();
  double correction = 1;
  std::set<size_t> tried;
  for (int round = 0; first < end; ++round) {
    const size_t guess = std::clamp(finest_within(mixes, milliseconds / correction), first, end - 1);
    const size_t index = round < kRoundsOfGuesses ? guess : (first + end) / 2;
    const double time = compiled_time_of(mixes[index]);
    tried.insert(index);
    // A compiled model's prediction rests on the compiler's estimate, so it corrects the rough ones of its neighbours.
    correction = time / mixes[index].milliseconds;
    if (time > milliseconds) {
      end = index;
      continue;
    }
    first = index + 1;
    if (finest_within(mixes, kErrorOfGuess * milliseconds / correction) < first) break;
  }
  // A near miss does not rule out a finer mix, which can be faster for having fewer conversions.
  const size_t last_chance = finest_within(mixes, kErrorOfGuess * milliseconds / correction);
  if (last_chance >= first && !tried.contains(last_chance)) compiled_time_of(mixes[last_chance]);
  return correction;
}

}  // namespace hexcast::search
