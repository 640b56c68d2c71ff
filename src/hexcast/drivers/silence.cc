#include "hexcast/drivers/silence.h"

#include <algorithm>
#include <vector>

#include "hexcast/drivers/log_mel.h"

namespace hexcast::drivers {

bool is_silent(std::span<const float> samples) {
  constexpr size_t kBlock = kSampleRate / 10;
  // This is the power of the differences if 16-bit samples flicker by one level.
  constexpr double kLeastPower = 2.0 / 32768 / 32768;
  // Within a second, speech varies by more than this, even under noise that is as loud as itself.
  constexpr double kSteadyRatio = 1.5;
  constexpr size_t kLeastBlocks = 10;
  // The differences of the samples leave out an offset and rumble, whose power drifts.
  std::vector<double> powers;
  for (size_t start = 0; start < samples.size(); start += kBlock) {
    const std::span<const float> block = samples.subspan(start, std::min(kBlock, samples.size() - start));
    double sum = 0;
    for (size_t i = 1; i < block.size(); ++i) sum += (block[i] - block[i - 1]) * (block[i] - block[i - 1]);
    powers.push_back(sum / kBlock);
  }
  std::ranges::sort(powers);
  if (powers.empty() || powers.back() <= kLeastPower) return true;
  return powers.size() >= kLeastBlocks && powers.back() < kSteadyRatio * powers[powers.size() / 4];
}

}  // namespace hexcast::drivers
