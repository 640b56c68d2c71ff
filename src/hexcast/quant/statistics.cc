#include "hexcast/quant/statistics.h"

#include <array>
#include <cmath>
#include <mutex>
#include <numeric>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/histogram.h"

namespace hexcast::quant {
namespace {

constexpr int64_t kBins = 8192;

/// Returns the range of the values whose magnitude is below `limit`. The range always includes zero.
ir::Range range_below(float limit, std::span<const float> values, const std::optional<kernels::Extremes>& known) {
  ir::Range range;
  if (known && std::max(-known->min, known->max) < limit) return hull(range, {known->min, known->max});
  constexpr int64_t kGrain = 65536;
  std::mutex mutex;
  parallel_for(std::ssize(values), kGrain, [&](int64_t begin, int64_t end) {
    const kernels::Extremes part = kernels::find_extremes(values.subspan(begin, end - begin), limit);
    const std::scoped_lock lock(mutex);
    range = hull(range, {part.min, part.max});
  });
  return range;
}

int64_t count_in_tail(const std::vector<double>& peaks) {
  constexpr int64_t kMostPeaks = 8;
  return std::min(std::ssize(peaks) / 2, kMostPeaks);
}

/// Returns the mean excess of the highest few peaks over the next one. An exponential tail falls to 1/e over this
/// length. `peaks` must be sorted, with the highest first.
double tail_length(const std::vector<double>& peaks) {
  // An end that two samples share is a limit, and so is the 1 of a mask.
  if (peaks.size() < 2 || peaks[0] == peaks[1] || std::abs(peaks[0]) == 1) return 0;
  const int64_t count = count_in_tail(peaks);
  return std::accumulate(peaks.begin(), peaks.begin() + count, 0.0) / static_cast<double>(count) - peaks[count];
}

double end_of_tail(std::vector<double> peaks, double lengths) {
  std::ranges::sort(peaks, std::greater{});
  return peaks.empty() ? 0 : peaks[0] + lengths * tail_length(peaks);
}

double start_of_tail(std::vector<double> peaks) {
  std::ranges::sort(peaks, std::greater{});
  return peaks.empty() ? 0 : peaks[count_in_tail(peaks)];
}

}  // namespace

void Statistics::add_sample(std::span<const float> values, const std::optional<kernels::Extremes>& known) {
  const ir::Range sample = range_below(limit_, values, known);
  if (is_for_search_) tails_.add_sample(sample);
  if (observer_ == Observer::Histogram) {
    if (const int weight = weight_of(sample, std::ssize(values)); weight > 0)
      add_to_histogram(values, sample.magnitude(), weight);
  }

  constexpr double kNewestShare = 0.01;
  if (range_ && observer_ == Observer::MovingAverage) {
    range_ = {std::lerp(range_->min, sample.min, kNewestShare), std::lerp(range_->max, sample.max, kNewestShare)};
  } else {
    range_ = hull(range_.value_or(sample), sample);
  }
}

/// Once the histogram has enough values, one sample stands for several. A sample that widens the range always counts,
/// so that no outlier is clipped unseen.
int Statistics::weight_of(const ir::Range& sample, int64_t size) {
  constexpr int64_t kEnoughSamples = 16;
  constexpr int64_t kEnoughValues = 1 << 20;
  constexpr int kStride = 4;
  const int64_t earlier = sample_count_++;
  if (!is_for_search_ || earlier < kEnoughSamples || earlier * size < kEnoughValues) return 1;
  if (sample.min < range_->min || sample.max > range_->max) return 1;
  return earlier % kStride == 0 ? kStride : 0;
}

void Statistics::add_to_histogram(std::span<const float> values, double magnitude, int weight) {
  if (magnitude == 0) return;
  if (counts_.empty()) {
    counts_.resize(kBins);
    reach_ = std::exp2(std::floor(std::log2(magnitude)));
  }
  for (; reach_ <= magnitude; reach_ *= 2) {
    std::vector<double> merged(kBins);
    for (int64_t bin = 0; bin < kBins; ++bin) merged[kBins / 4 + bin / 2] += counts_[bin];
    counts_ = std::move(merged);
  }
  // Each range has its own counts, so there are no more ranges than threads.
  const int64_t grain = std::max<int64_t>(divide_up(std::ssize(values), thread_count()), 4 * kBins);
  std::mutex mutex;
  parallel_for(std::ssize(values), grain, [&](int64_t begin, int64_t end) {
    // Zero is exact in every encoding, so it need not count.
    std::array<int32_t, kBins> part = {};
    kernels::count_bins(values.subspan(begin, end - begin), reach_, limit_, part);
    const std::scoped_lock lock(mutex);
    for (int64_t bin = 0; bin < kBins; ++bin) counts_[bin] += static_cast<double>(part[bin]) * weight;
  });
}

/// Returns the histogram in rising order, with the values that fresh samples would add. Among m times as many samples,
/// the most extreme ones lie ln(m) tail lengths further out. They matter if they have many such values, as a bright
/// photo does, and not if each has a single spike.
std::vector<Statistics::Bin> Statistics::expected_bins() const {
  // Real tails are often heavier than exponential ones.
  constexpr double kHeavierTail = 1.5;
  std::vector<Bin> bins;
  for (int64_t bin = 0; bin < kBins; ++bin) {
    const double centre = reach_ * (static_cast<double>(2 * bin + 1) / kBins - 1);
    if (counts_[bin] > 0) bins.emplace_back(std::clamp(centre, range_->min, range_->max), counts_[bin]);
  }
  const ir::Range body = tails_.body();
  const ir::Range seen = tails_.reach(0);
  std::vector<Bin> all = bins;
  for (const double times : {4, 16, 64, 256}) {
    const ir::Range reach = tails_.reach(kHeavierTail * std::log(times));
    for (const auto& [value, count] : bins) {
      if (value > body.max && reach.max > seen.max) all.emplace_back(value + reach.max - seen.max, count / times);
      if (value < body.min && reach.min < seen.min) all.emplace_back(value + reach.min - seen.min, count / times);
    }
  }
  if (all.size() > bins.size()) std::ranges::sort(all);
  return all;
}

ir::Range Statistics::least_error_range(const ir::Grid& grid) const {
  const std::vector<Bin> centres_and_counts = expected_bins();
  double count = 0;
  ir::Range widest = *range_;
  for (const auto& [centre, own_count] : centres_and_counts) {
    count += own_count;
    widest = hull(widest, {centre, centre});
  }
  const auto error_of = [&](ir::Range range) {
    const double step = (range.max - range.min) / (static_cast<double>(grid.max) - grid.min);
    double total = count * step * step / 12;
    for (auto bin = centres_and_counts.begin(); bin != centres_and_counts.end() && bin->first < range.min; ++bin)
      total += bin->second * (range.min - bin->first) * (range.min - bin->first);
    for (auto bin = centres_and_counts.rbegin(); bin != centres_and_counts.rend() && bin->first > range.max; ++bin)
      total += bin->second * (bin->first - range.max) * (bin->first - range.max);
    return total;
  };
  // Each end in turn moves inwards to where the error is least.
  constexpr int kSteps = 64;
  ir::Range best = widest;
  double least = error_of(best);
  for (double ir::Range::* end : {&ir::Range::max, &ir::Range::min, &ir::Range::max}) {
    ir::Range candidate = best;
    for (int step = kSteps; step > 0 && widest.*end != 0; --step) {
      candidate.*end = widest.*end * step / kSteps;
      if (const double error = error_of(candidate); error < least) {
        least = error;
        best = candidate;
      }
    }
  }
  return best;
}

ir::Range Statistics::range(const ir::Grid& grid) const {
  return counts_.empty() ? extremes() : least_error_range(grid);
}

void Tails::add_sample(std::span<const float> values, float limit) {
  ir::Range sample = {ir::kInfinity, -ir::kInfinity};
  for (const float value : values) {
    if (std::abs(value) < limit) sample = hull(sample, {value, value});
  }
  if (sample.min <= sample.max) add_sample(sample);
}

void Tails::add_sample(const ir::Range& extremes) {
  highest_.push_back(extremes.max);
  negated_lowest_.push_back(-extremes.min);
}

ir::Range Tails::body() const { return {-start_of_tail(negated_lowest_), start_of_tail(highest_)}; }

ir::Range Tails::reach(double lengths) const {
  return {-end_of_tail(negated_lowest_, lengths), end_of_tail(highest_, lengths)};
}

}  // namespace hexcast::quant
