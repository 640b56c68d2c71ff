#include "hexcast/quant/samples.h"

#include <future>
#include <numeric>

#include "hexcast/base/progress.h"

namespace hexcast::quant {

std::vector<size_t> spread(const std::vector<size_t>& numbers, size_t most) {
  std::vector<size_t> kept(std::min(most, numbers.size()));
  for (size_t i = 0; i < kept.size(); ++i) kept[i] = numbers[i * numbers.size() / kept.size()];
  return kept;
}

std::vector<size_t> Samples::numbers() const {
  std::vector<size_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Samples Samples::spread(size_t most) const { return picked(quant::spread(numbers(), most)); }

Samples Samples::picked(const std::vector<size_t>& indices) const {
  return {indices.size(), [indices, read = read](size_t index) { return read(indices.at(index)); }};
}

std::vector<Tensors> Samples::all() const {
  std::vector<Tensors> samples;
  for (size_t index = 0; index < count; ++index) samples.push_back(read(index));
  return samples;
}

void Samples::for_each(const std::string& task, const std::function<void(const Tensors&)>& take) const {
  Progress progress(task, count);
  const auto read_aside = [this, settings = helper_context(1)](size_t index) {
    const ContextScope scope(settings);
    return read(index);
  };
  std::future<Tensors> next;
  for (size_t index = 0; index < count; ++index) {
    // This thread reads the first sample, so that the user sees any warning.
    const Tensors sample = index == 0 ? read(0) : next.get();
    if (index + 1 < count) next = std::async(std::launch::async, read_aside, index + 1);
    take(sample);
    progress.step();
  }
}

engine::Weights weights_for_statistics(const Options& options) {
  return options.mixes_activations() ? engine::Weights::Approximate : engine::Weights::Packed;
}

}  // namespace hexcast::quant
