#include "hexcast/quant/statistics.h"

#include <cmath>
#include <mutex>
#include <numeric>

#include "hexcast/base/parallel.h"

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

/// Returns the mean excess of the highest few peaks over the next one. An exponential tail falls to 1/e over this
/// length. `peaks` must be sorted, with the highest first.
double tail_length(const std::vector<double>& peaks) {
  // An end that two samples share is a limit, and so is the 1 of a mask.
  if (peaks.size() < 2 || peaks[0] == peaks[1] || std::abs(peaks[0]) == 1) return 0;
  constexpr int64_t kMostPeaks = 8;
  const int64_t count = std::min(std::ssize(peaks) / 2, kMostPeaks);
  return std::accumulate(peaks.begin(), peaks.begin() + count, 0.0) / static_cast<double>(count) - peaks[count];
}

double end_of_tail(std::vector<double> peaks, double lengths) {
  std::ranges::sort(peaks, std::greater{});
  return peaks.empty() ? 0 : peaks[0] + lengths * tail_length(peaks);
}

}  // namespace

void Statistics::add_sample(std::span<const float> values, const std::optional<kernels::Extremes>& known) {
  const ir::Range sample = range_below(limit_, values, known);
  if (observer_ == Observer::Histogram) add_to_histogram(values, sample.magnitude());

  constexpr double kNewestShare = 0.01;
  if (range_ && observer_ == Observer::MovingAverage) {
    range_ = {std::lerp(range_->min, sample.min, kNewestShare), std::lerp(range_->max, sample.max, kNewestShare)};
  } else {
    range_ = hull(range_.value_or(sample), sample);
  }
}

void Statistics::add_to_histogram(std::span<const float> values, double magnitude) {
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
  const double bins_per_unit = kBins / (2 * reach_);
  for (const float value : values) {
    // Zero is exact in every encoding.
    if (value == 0 || !(std::abs(value) < limit_)) continue;
    ++counts_[std::min(static_cast<int64_t>((value + reach_) * bins_per_unit), kBins - 1)];
  }
}

ir::Range Statistics::least_error_range(const ir::Grid& grid) const {
  const auto error_of = [&](ir::Range range) {
    const double step = (range.max - range.min) / (static_cast<double>(grid.max) - grid.min);
    double total = 0;
    for (int64_t bin = 0; bin < kBins; ++bin) {
      const double centre =
          std::clamp(reach_ * (static_cast<double>(2 * bin + 1) / kBins - 1), range_->min, range_->max);
      const double clipped = centre - std::clamp(centre, range.min, range.max);
      total += counts_[bin] * (clipped * clipped + step * step / 12);
    }
    return total;
  };
  // Each end in turn moves inwards to where the error is least.
  constexpr int kSteps = 64;
  ir::Range best = *range_;
  double least = error_of(best);
  for (double ir::Range::* end : {&ir::Range::max, &ir::Range::min, &ir::Range::max}) {
    ir::Range candidate = best;
    for (int step = kSteps; step > 0 && (*range_).*end != 0; --step) {
      candidate.*end = (*range_).*end * step / kSteps;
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
  if (sample.min > sample.max) return;
  highest_.push_back(sample.max);
  negated_lowest_.push_back(-sample.min);
}

ir::Range Tails::reach(double lengths) const {
  return {-end_of_tail(negated_lowest_, lengths), end_of_tail(highest_, lengths)};
}

}  // namespace hexcast::quant
