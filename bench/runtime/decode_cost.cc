// Counts what the host does for each decoded token: hexcast-decode-cost [CONTEXT...]
//
// The model has the KV cache and the vocabulary of Llama 3.2 1B, and runs through libhexcast_runtime.so on a mock NPU
// that computes nothing. Each row of the output is a JSON object. The host's work is all that happens between the end
// of one call of the NPU and the start of the next, the callback with the token's text included.

#include <chrono>
#include <cstdio>
#include <random>

#include "counters.h"
#include "hexcast/base/error.h"
#include "hexcast/base/temporary_folder.h"
#include "hexcast/runtime.h"
#include "mock_bundle.h"

namespace hexcast::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint32_t kLayers = 16;
constexpr uint32_t kHeads = 8;
constexpr uint32_t kHeadSize = 64;
constexpr uint32_t kVocabulary = 128256;
constexpr uint32_t kPrefillTokens = 32;

struct Cost {
  double milliseconds = 0;
  int64_t allocations = 0;
  /// By the C library, and by the NPU's driver for tensors outside shared memory.
  int64_t copied_bytes = 0;
  /// In shared memory, by whatever means. Only a watched step has this.
  int64_t changed_bytes = 0;
};

/// Stands in for the model, and measures the gaps between its calls.
class Probe {
 public:
  /// The logits are so flat that the nucleus of top-p sampling holds thousands of tokens.
  Probe() : logits_(2 * size_t{kVocabulary}), cache_flusher_(64 << 20) {
    std::mt19937 random(0);
    std::normal_distribution<float> logit(20, 2.5);
    for (uint16_t& level : logits_) level = static_cast<uint16_t>(logit(random) / mock::kLogitScale);
    gaps_.reserve(1 << 16);
  }

  /// Comparing all shared memory takes long, so only a few steps are watched.
  void begin(int64_t watched_steps) {
    gaps_.clear();
    watched_steps_ = watched_steps;
    is_decoding_ = false;
  }

  void on_token() { is_decoding_ = true; }
  const std::vector<Cost>& gaps() const { return gaps_; }

  void step(const mock::Step& step) {
    Cost gap = {std::chrono::duration<double, std::milli>(Clock::now() - left_at_).count(),
                counters().allocations - left_with_.allocations,
                counters().copied_bytes - left_with_.copied_bytes + mock::npu().unshared_bytes.exchange(0)};
    if (is_decoding_) {
      gap.changed_bytes = count_changed_bytes();
      gaps_.push_back(gap);
    }
    write_outputs(step);
    snapshot_.clear();
    if (is_decoding_ && watched_steps_-- > 0) {
      for (const std::span<const std::byte> block : mock::shared_blocks())
        snapshot_.emplace_back(block.begin(), block.end());
    }
    // What an NPU wrote is not in the CPU's caches.
    for (size_t i = 0; is_decoding_ && i < cache_flusher_.size(); i += 64) ++cache_flusher_[i];
    left_with_ = counters();
    left_at_ = Clock::now();
  }

 private:
  void write_outputs(const mock::Step& step) {
    ++step_count_;
    for (int64_t row = 0; row < step.width; ++row) {
      const int64_t shift = (step_count_ * kPrefillTokens + row) * 7919 % kVocabulary;
      std::copy_n(logits_.begin() + shift, kVocabulary, static_cast<uint16_t*>(step.outputs[0]) + row * kVocabulary);
    }
    for (void* entries : step.outputs.subspan(1))
      std::fill_n(static_cast<uint16_t*>(entries), step.width * kHeads * kHeadSize,
                  static_cast<uint16_t>(0x0101 * (1 + step_count_ % 255)));
  }

  int64_t count_changed_bytes() const {
    if (snapshot_.empty()) return 0;
    int64_t changed = 0;
    const std::vector<std::span<const std::byte>> blocks = mock::shared_blocks();
    for (size_t block = 0; block < blocks.size(); ++block) {
      for (size_t i = 0; i < blocks[block].size(); ++i) changed += blocks[block][i] != snapshot_[block][i] ? 1 : 0;
    }
    return changed;
  }

  std::vector<uint16_t> logits_;
  std::vector<uint8_t> cache_flusher_;
  std::vector<std::vector<std::byte>> snapshot_;
  std::vector<Cost> gaps_;
  int64_t step_count_ = 0;
  int64_t watched_steps_ = 0;
  bool is_decoding_ = false;
  Counters left_with_;
  Clock::time_point left_at_;
};

struct Case {
  const char* name;
  double temperature;
  bool speculates;
  /// Whether the answer begins near the end of the context, and is as long as the context.
  bool evicts;
};

void report(const Case& one, uint32_t context, std::vector<Cost> gaps) {
  // The first gap ends the prompt. It holds the move of the KV cache from the layout of prefill to that of decoding.
  const Cost first = gaps.front();
  gaps.erase(gaps.begin());
  Cost total;
  Cost most;
  for (const Cost& gap : gaps) {
    total = {total.milliseconds + gap.milliseconds, total.allocations + gap.allocations,
             total.copied_bytes + gap.copied_bytes};
    most = {std::max(most.milliseconds, gap.milliseconds), 0, std::max(most.copied_bytes, gap.copied_bytes),
            std::max(most.changed_bytes, gap.changed_bytes)};
  }
  const auto count = static_cast<double>(gaps.size());
  // The slowest token is often one that the system interrupted. The one that copies most has the eviction, if any.
  const double heaviest_ms = std::ranges::max(gaps, {}, &Cost::copied_bytes).milliseconds;
  std::puts(format(R"({{"case": "{}", "context": {}, "tokens": {}, "allocations": {}, "mean_copied_bytes": {:.0f}, )"
                   R"("most_copied_bytes": {}, "most_changed_bytes": {}, "mean_ms": {:.3f}, "most_ms": {:.3f}, )"
                   R"("heaviest_ms": {:.3f}, "end_of_prompt_bytes": {}, "end_of_prompt_ms": {:.1f}}})",
                   one.name, context, gaps.size(), total.allocations, static_cast<double>(total.copied_bytes) / count,
                   most.copied_bytes, most.changed_bytes, total.milliseconds / count, most.milliseconds, heaviest_ms,
                   first.copied_bytes, first.milliseconds)
                .c_str());
}

void measure(const Case& one, const Path& bundle, uint32_t context, Probe& probe) {
  hexcast_options options = HEXCAST_OPTIONS_INIT;
  options.qnn_libraries = HEXCAST_MOCK_NPU;
  hexcast_chat_options chat_options = HEXCAST_CHAT_OPTIONS_INIT;
  chat_options.temperature = one.temperature;
  chat_options.seed = 0;
  chat_options.speculate = one.speculates ? 1 : 0;
  hexcast_chat* chat = nullptr;
  if (hexcast_chat_open(bundle.c_str(), &options, &chat_options, &chat) != HEXCAST_OK) fail("{}", hexcast_last_error());

  // The KV cache is nearly full, as that costs most.
  constexpr int64_t kTokens = 128;
  const std::string message(one.evicts ? context - 2 * kPrefillTokens : context - kTokens - kPrefillTokens - 8, 'a');
  const auto on_token = [](int32_t, const char*, size_t, void* user) {
    static_cast<Probe*>(user)->on_token();
    return 0;
  };
  probe.begin(one.evicts ? 0 : 3);
  const hexcast_status status =
      hexcast_chat_send(chat, message.c_str(), one.evicts ? context : kTokens + 2, on_token, &probe, nullptr);
  hexcast_chat_free(chat);
  if (status != HEXCAST_OK) fail("{}", hexcast_last_error());
  report(one, context, probe.gaps());
}

}  // namespace
}  // namespace hexcast::bench

int main(int count, char** arguments) try {
  using namespace hexcast;
  using namespace hexcast::bench;
  std::vector<uint32_t> contexts;
  for (int i = 1; i < count; ++i) contexts.push_back(std::stoul(arguments[i]));
  if (contexts.empty()) contexts = {512, 4096};
  Probe probe;
  for (const uint32_t context : contexts) {
    if (context < 256) fail("a context must have at least 256 tokens");
    const TemporaryFolder folder;
    mock::write_bundle(folder.path(), {kLayers, kHeads, kHeadSize, kVocabulary, kPrefillTokens, {context}, true},
                       [&](const mock::Step& step) { probe.step(step); });
    for (const Case& one : {Case{"greedy", 0, false, false},
                            {"sampling", 0.8, false, false},
                            {"speculating", 0.8, true, false},
                            {"evicting", 0.8, false, true},
                            {"speculating and evicting", 0.8, true, true}})
      measure(one, folder.path(), context, probe);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
