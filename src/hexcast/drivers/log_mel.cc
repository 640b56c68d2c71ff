#include "hexcast/drivers/log_mel.h"

#include <array>
#include <cmath>
#include <complex>
#include <numbers>

#include "hexcast/base/interrupt.h"

namespace hexcast::drivers {
namespace {

using Complex = std::complex<double>;

constexpr int64_t kFftSize = 400;
constexpr int64_t kFrequencyCount = kFftSize / 2 + 1;

/// The power spectrum of one frame under a periodic Hann window.
class Spectrum {
 public:
  Spectrum() {
    for (int64_t i = 0; i < kFftSize; ++i) roots_[i] = std::polar(1.0, -2 * std::numbers::pi * i / kFftSize);
  }

  std::array<double, kFrequencyCount> powers_of(std::array<double, kFftSize> frame) const {
    for (int64_t i = 0; i < kFftSize; ++i) frame[i] *= (1 - roots_[i].real()) / 2;
    std::array<Complex, kFftSize> result;
    transform(frame.data(), 1, result.data());
    std::array<double, kFrequencyCount> powers = {};
    for (int64_t i = 0; i < kFrequencyCount; ++i) powers[i] = std::norm(result[i]);
    return powers;
  }

 private:
  /// A Cooley-Tukey FFT of every `stride`th value, as 400 is 4 * 4 * 5 * 5.
  void transform(const double* values, int64_t stride, Complex* result) const {
    const int64_t size = kFftSize / stride;
    const int64_t radix = size % 4 == 0 ? 4 : 5;
    const int64_t part = size / radix;
    for (int64_t i = 0; i < radix; ++i) {
      if (part == 1) result[i] = values[i * stride];
      if (part > 1) transform(values + i * stride, stride * radix, result + i * part);
    }
    for (int64_t k = 0; k < part; ++k) {
      std::array<Complex, 5> parts;
      for (int64_t i = 0; i < radix; ++i) parts[i] = result[i * part + k];
      for (int64_t index = k; index < size; index += part) {
        result[index] = parts[0];
        for (int64_t i = 1; i < radix; ++i) result[index] += parts[i] * roots_[i * index * stride % kFftSize];
      }
    }
  }

  std::array<Complex, kFftSize> roots_;
};

/// A triangle over the frequencies from `first` on.
struct MelFilter {
  int64_t first = 0;
  std::vector<double> weights;
};

/// Slaney's mel scale is linear up to 1,000 Hz, which is 15 mel, and then rises by 27 mel for each factor of 6.4.
double hertz_of(double mel) { return mel < 15 ? mel * 200 / 3 : 1000 * std::pow(6.4, (mel - 15) / 27); }

std::vector<MelFilter> mel_filters(int64_t bins) {
  const double spacing = (15 + 27 * std::log(kSampleRate / 2000.0) / std::log(6.4)) / static_cast<double>(bins + 1);
  std::vector<MelFilter> filters(bins);
  for (int64_t bin = 0; bin < bins; ++bin) {
    const double low = hertz_of(spacing * bin);
    const double peak = hertz_of(spacing * (bin + 1));
    const double high = hertz_of(spacing * (bin + 2));
    for (int64_t i = 0; i < kFrequencyCount; ++i) {
      const double hertz = static_cast<double>(i) * kSampleRate / kFftSize;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filters[bin].weights.empty()) filters[bin].first = i;
      filters[bin].weights.push_back(height * 2 / (high - low));
    }
  }
  return filters;
}

}  // namespace

Tensor log_mel(std::span<const float> samples, int64_t bins, int64_t least_frames) {
  constexpr double kLeastPower = 1e-10;
  const int64_t size = std::max(std::ssize(samples), least_frames * kHopLength);
  const int64_t frame_count = size / kHopLength;
  Tensor features = Tensor::full(DType::F32, {bins, frame_count}, std::log10(kLeastPower));
  const std::span<float> values = features.mutable_values<float>();
  const std::vector<MelFilter> filters = mel_filters(bins);
  const Spectrum spectrum;
  for (int64_t number = 0; number < frame_count; ++number) {
    if (number % 1000 == 0) check_interrupt();
    std::array<double, kFftSize> frame = {};
    for (int64_t i = 0; i < kFftSize; ++i) {
      // A frame is centred on its sample, and the signal is mirrored at both ends.
      int64_t at = std::abs(number * kHopLength + i - kFftSize / 2);
      if (at >= size) at = 2 * (size - 1) - at;
      if (at >= 0 && at < std::ssize(samples)) frame[i] = samples[at];
    }
    if (std::ranges::count(frame, 0.0) == kFftSize) continue;
    const auto powers = spectrum.powers_of(frame);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto& [first, weights] = filters[bin];
      double power = 0;
      for (size_t i = 0; i < weights.size(); ++i) power += weights[i] * powers[first + i];
      values[bin * frame_count + number] = static_cast<float>(std::log10(std::max(power, kLeastPower)));
    }
  }
  // The features span 80 dB below the loudest.
  const float floor = std::ranges::max(values) - 8;
  for (float& value : values) value = (std::max(value, floor) + 4) / 4;
  return features;
}

}  // namespace hexcast::drivers
