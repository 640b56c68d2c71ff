// The parts of text generation that need no model. These tests also run on Arm.

#include "hexcast/generate/attention_mask.h"
#include "hexcast/generate/kv_cache.h"
#include "hexcast/generate/remote.h"
#include "hexcast/runtime/platform.h"
#include "support.h"

namespace hexcast::test {
namespace {

using generate::Logits;

Logits quantized_logits(const std::vector<uint16_t>& levels, float scale) {
  return {DType::U16, Tensor::of({std::ssize(levels)}, levels).bytes(), std::ssize(levels), scale, 1000};
}

TEST(Sampler, QuantizedLogitsGiveTheTokensOfTheirRealValues) {
  std::mt19937 random(0);
  for (const double top_p : {1e-9, 0.3, 0.9, 0.999}) {
    for (const uint32_t spread : {3U, 700U, 65536U}) {
      std::vector<uint16_t> levels(1001);
      for (uint16_t& level : levels) level = static_cast<uint16_t>(random() % spread);
      const Logits logits = quantized_logits(levels, 1.0F / 256);
      generate::Sampler of_levels(0.7, top_p, 1);
      generate::Sampler of_reals(0.7, top_p, 1);
      for (int draw = 0; draw < 50; ++draw)
        ASSERT_EQ(of_levels.draw(logits), of_reals.draw(Logits::of(logits.reals())));
      EXPECT_EQ(generate::Sampler(0, 1, 0).draw(logits), std::ranges::max_element(levels) - levels.begin());
    }
  }
}

TEST(Sampler, DrawsFollowTheSoftmax) {
  const std::vector<uint16_t> levels = {300, 0, 500, 300, 420};
  generate::Sampler sampler(2, 1, 0);
  constexpr int kDraws = 40000;
  std::array<double, 5> shares = {};
  for (int draw = 0; draw < kDraws; ++draw) shares.at(sampler.draw(quantized_logits(levels, 0.01F))) += 1.0 / kDraws;
  double total = 0;
  for (const uint16_t level : levels) total += std::exp(level * 0.01 / 2);
  for (size_t i = 0; i < levels.size(); ++i) EXPECT_NEAR(shares[i], std::exp(levels[i] * 0.01 / 2) / total, 0.008);
}

TEST(AttentionMask, UpdatesInPlaceAgreeWithItsDefinition) {
  constexpr int64_t kRows = 4;
  constexpr int64_t kSlots = 20;
  std::mt19937 random(0);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (const int64_t window : {1, 3, 7, 24, 100}) {
    const Tensor tensor(DType::U16, {1, 1, kRows, kSlots + kRows});
    generate::AttentionMask mask(tensor, window, 1);
    generate::CacheOrder order = {kSlots};
    for (int update = 0; update < 400; ++update) {
      if (update % 10 == 9) order = {kSlots, below(5), below(50), below(9)};
      const int64_t past = order.sink + below(kSlots - order.sink + 1);
      mask.update(past, order);

      std::vector<uint16_t> wanted(tensor.size());
      const auto position_of = [&](int64_t entry) { return entry + (entry < order.sink ? 0 : order.gap); };
      for (int64_t row = 0; row < kRows; ++row) {
        for (int64_t entry = 0; entry <= past + row; ++entry) {
          int64_t column = entry < past ? entry : kSlots + entry - past;
          if (entry >= order.sink && entry < past)
            column = order.sink + (entry - order.sink + order.shift) % (kSlots - order.sink);
          if (position_of(past + row) - position_of(entry) < window)
            wanted[row * (kSlots + kRows) + column] = UINT16_MAX;
        }
      }
      ASSERT_EQ(tensor.to_vector<uint16_t>(), wanted);
    }
  }
}

TEST(KvCache, EvictionMovesNothingAndClosingTheGapRotatesTheKeys) {
  constexpr int64_t kSlots = 12;
  const std::vector<float> frequencies = {1, 0.1F};
  // RoPE rotates the elements (0, 2) and (1, 3) of a head of 5. The keys have a scale of 1 and a zero point of 30000.
  const auto keys_at = [&](const Ints& tokens, size_t first_position = 0) {
    std::vector<uint16_t> keys(5 * tokens.size(), 12345);
    for (size_t position = 0; position < tokens.size(); ++position) {
      for (size_t i = 0; i < 2; ++i) {
        const double angle =
            static_cast<double>(first_position + position) * frequencies[i] + static_cast<double>(tokens[position]);
        keys[i * tokens.size() + position] = static_cast<uint16_t>(std::lround(30000 + 20000 * std::cos(angle)));
        keys[(i + 2) * tokens.size() + position] = static_cast<uint16_t>(std::lround(30000 + 20000 * std::sin(angle)));
      }
    }
    return Tensor::of({1, 1, 5, std::ssize(tokens)}, keys);
  };
  const std::vector<runtime::Port> ports = {{DType::U16, {1, 1, 5, kSlots}, {{1}, {30000}}},
                                            {DType::U16, {1, 1, kSlots, 5}}};
  const std::vector<Bytes> buffers =
      runtime::allocate_together(Bytes::allocate, {ports[0].byte_size(), ports[1].byte_size()});
  generate::KvCache cache(ports, buffers);
  cache.lay_out(kSlots);
  cache.append(Tensors{keys_at(sequence(0, kSlots)), Tensor::full(DType::U16, {1, 1, kSlots, 5}, 1)}, kSlots, kSlots);
  const std::string before(buffers[0].text());
  cache.evict(2, 5);
  EXPECT_EQ(buffers[0].text(), before);
  cache.append(Tensors{keys_at({12, 13}, kSlots), Tensor::full(DType::U16, {1, 1, 2, 5}, 1)}, 2, 2);
  cache.close_gap({frequencies});
  cache.lay_out(9);

  const Tensor wanted = keys_at({0, 1, 7, 8, 9, 10, 11, 12, 13});
  const Tensor found(DType::U16, wanted.shape(), buffers[0].slice(0, wanted.bytes().size()));
  for (int64_t i = 0; i < wanted.size(); ++i)
    EXPECT_NEAR(found.values<uint16_t>()[i], wanted.values<uint16_t>()[i], 1) << i;
}

TEST(Remote, ARequestAndASummarySurviveTheirLines) {
  const generate::Request request = generate::parse_request(generate::request_line({{{5, 6, 7}, 1, 2}, 40}));
  EXPECT_THAT(request.prompt.tokens, testing::ElementsAre(5, 6, 7));
  EXPECT_TRUE(request.prompt.sink_tokens == 1 && request.prompt.needed_tokens == 2 && request.most_new_tokens == 40);
  const generate::Continuation answer =
      generate::parse_summary(generate::summary_line({.is_cut = true, .steps = 3, .timings = {.generated_tokens = 9}}));
  EXPECT_TRUE(answer.is_cut && answer.steps == 3 && answer.timings.generated_tokens == 9);
}

}  // namespace
}  // namespace hexcast::test
