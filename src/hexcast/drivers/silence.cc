#include "hexcast/drivers/silence.h"

#include <algorithm>
#include <vector>

#include "hexcast/drivers/log_mel.h"

namespace hexcast::drivers {
namespace {

constexpr size_t kBlock = kSampleRate / 10;

/// Returns the power from about 300 to 1,200 Hz, where speech stands out most from rumble and from hiss.
double speech_band_power(std::span<const float> block) {
  constexpr size_t kHalfPeriod = 8;
  double sum = 0;
  for (size_t start = 0; start + 2 * kHalfPeriod <= block.size(); ++start) {
    double filtered = 0;
    for (size_t i = start; i < start + kHalfPeriod; ++i) filtered += block[i] - block[i + kHalfPeriod];
    sum += filtered * filtered;
  }
  return sum / (2 * kHalfPeriod * kBlock);
}

}  // namespace

bool is_silent(std::span<const float> samples) {
  // This is the power of 16-bit samples that flicker by one level.
  constexpr double kLeastPower = 1.0 / 32768 / 32768;
  // Noise varies by up to 1.5 times, and speech by more than this even under noise that is 5 dB louder.
  constexpr double kSteadyRatio = 1.7;
  constexpr size_t kLeastBlocks = 10;
  std::vector<double> powers;
  for (size_t start = 0; start < samples.size(); start += kBlock)
    powers.push_back(speech_band_power(samples.subspan(start, std::min(kBlock, samples.size() - start))));
  std::ranges::sort(powers);
  if (powers.empty() || powers.back() <= kLeastPower) return true;
  return powers.size() >= kLeastBlocks && powers.back() < kSteadyRatio * powers[powers.size() / 4];
}

}  // namespace hexcast::drivers
