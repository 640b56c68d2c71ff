#pragma once

#include <map>

#include "mock_bundle.h"

namespace hexcast::test {

/// A language model for the mock NPU. Each entry of its KV cache holds the entry's token and a serial number, so the
/// model can tell which text the runtime shows it. Its likeliest token depends on that text's last token alone, so its
/// answers repeat.
class ToyLanguageModel {
 public:
  static constexpr uint32_t kLayers = 2;
  static constexpr uint32_t kHeads = 2;
  static constexpr uint32_t kHeadSize = 4;
  static constexpr uint32_t kVocabulary = 95;

  /// A model with another `period` is wrong now and then, as a draft model is.
  ToyLanguageModel(const Path& folder, const std::vector<uint32_t>& contexts, int32_t period = 7)
      : period_(period), position_count_(2 * int64_t{contexts.back()}) {
    mock::write_bundle(folder, {kLayers, kHeads, kHeadSize, kVocabulary, 8, contexts},
                       [this](const mock::Step& step) { compute(step); });
  }

  /// The text that the first token of the last step saw, with that token.
  std::string seen;
  /// By how much that token's position exceeded the number of tokens before it.
  int64_t gap = 0;
  std::vector<std::pair<int64_t, int64_t>> widths_and_contexts;
  /// Whether a mask, a position or an entry of the KV cache was ever wrong.
  bool was_misled = false;
  std::function<void()> on_step = nullptr;

 private:
  static uint16_t entry_for(int32_t token, size_t tensor, int64_t channel) {
    return static_cast<uint16_t>(1 + token + 100 * (channel + tensor * kHeads * kHeadSize));
  }

  static uint16_t& entry_at(void* data, size_t tensor, int64_t slots, int64_t slot, int64_t channel) {
    const int64_t of_values = (channel / kHeadSize * slots + slot) * kHeadSize + channel % kHeadSize;
    return static_cast<uint16_t*>(data)[tensor < kLayers ? channel * slots + slot : of_values];
  }

  static bool is_serial(size_t tensor, int64_t channel) { return tensor == kLayers && channel == 0; }

  /// Reads the entries that the mask's first row attends to, in the order in which they were computed.
  void read_cache(const mock::Step& step, const uint16_t* mask) {
    const int64_t slots = step.context - step.width;
    std::map<uint16_t, char> by_serial;
    for (int64_t slot = 0; slot < slots; ++slot) {
      const int32_t token = entry_at(step.inputs[3], 0, slots, slot, 0) - 1;
      const uint16_t serial = entry_at(step.inputs[3 + kLayers], kLayers, slots, slot, 0);
      if (mask[slot] != 0) was_misled |= token < 0 || !by_serial.emplace(serial, ' ' + token).second;
      for (size_t tensor = 0; tensor < 2 * size_t{kLayers}; ++tensor) {
        for (int64_t channel = 0; channel < int64_t{kHeads} * kHeadSize; ++channel) {
          const uint16_t wanted = is_serial(tensor, channel) ? serial : entry_for(token, tensor, channel);
          was_misled |= entry_at(step.inputs[3 + tensor], tensor, slots, slot, channel) != (token < 0 ? 0 : wanted);
        }
      }
    }
    seen.clear();
    for (const auto& [serial, letter] : by_serial) seen += letter;
  }

  void compute(const mock::Step& step) {
    widths_and_contexts.emplace_back(step.width, step.context);
    const auto* tokens = static_cast<const int32_t*>(step.inputs[0]);
    const auto* mask = static_cast<const uint16_t*>(step.inputs[1]);
    const auto* positions = static_cast<const int32_t*>(step.inputs[2]);
    const int64_t slots = step.context - step.width;
    read_cache(step, mask);
    gap = positions[0] - std::ssize(seen);
    was_misled |= gap < 0;
    seen += static_cast<char>(' ' + tokens[0]);
    for (int64_t row = 0; row < step.width; ++row) {
      was_misled |= positions[row] != std::min(positions[0] + row, position_count_ - 1) || ++serial_ == 0;
      for (int64_t column = 0; column < step.context; ++column) {
        const bool attends = column < slots ? mask[column] != 0 : column - slots <= row;
        was_misled |= mask[row * step.context + column] != (attends ? UINT16_MAX : 0);
      }
      uint16_t* logits = static_cast<uint16_t*>(step.outputs[0]) + row * kVocabulary;
      std::fill_n(logits, kVocabulary, 0);
      // The likeliest token is the next letter of a short alphabet. The second likeliest is a full stop.
      logits['a' - ' ' + (tokens[row] + 7 - ('a' - ' ') % 7 + 1) % 7 % period_] = 12000;
      logits['.' - ' '] = 10000;
      for (size_t tensor = 0; tensor < 2 * size_t{kLayers}; ++tensor) {
        for (int64_t channel = 0; channel < int64_t{kHeads} * kHeadSize; ++channel)
          entry_at(step.outputs[1 + tensor], tensor, step.width, row, channel) =
              is_serial(tensor, channel) ? serial_ : entry_for(tokens[row], tensor, channel);
      }
    }
    if (on_step) on_step();
  }

  int32_t period_;
  int64_t position_count_;
  uint16_t serial_ = 0;
};

}  // namespace hexcast::test
