// A decoder with a recurrent state, on a toy model that tells which tokens its state and its KV cache have seen.

#include <numeric>

#include "hexcast/generate/long_text.h"
#include "support.h"

namespace hexcast::test {
namespace {

using generate::Token;
using generate::Tokens;

constexpr int64_t kToyVocabulary = 7;

/// This digest depends on the order of the tokens, and is exact in a float.
float digest_with(float digest, Token token) {
  return static_cast<float>((static_cast<int64_t>(digest) * 31 + token + 1) % 100003);
}

float digest_of_tokens(std::span<const Token> tokens) {
  return std::accumulate(tokens.begin(), tokens.end(), 0.0F, digest_with);
}

/// A token's first logit is the digest of the state, and its second the sum of the tokens that it attends to.
void run_toy(const Tensors& inputs, Tensors& outputs) {
  const std::span<const Token> tokens = inputs[0].values<Token>();
  std::vector<float> entries = inputs[4].to_vector<float>();
  entries.insert(entries.end(), tokens.begin(), tokens.end());
  float digest = inputs[6].values<float>()[0];
  for (int64_t row = 0; row < std::ssize(tokens); ++row) {
    digest = digest_with(digest, tokens[row]);
    if (row == inputs[5].values<int32_t>()[0]) outputs[3].mutable_values<float>()[0] = digest;
    float* const logits = &outputs[0].mutable_values<float>()[row * kToyVocabulary];
    logits[0] = digest;
    logits[1] = 0;
    for (size_t column = 0; column < entries.size(); ++column)
      logits[1] += inputs[1].values<float>()[row * entries.size() + column] == 0 ? entries[column] : 0;
    outputs[2].mutable_values<float>()[row] = static_cast<float>(tokens[row]);
  }
}

generate::Decoder toy_decoder(const Ints& widths, const Ints& contexts, bool is_on_npu = true) {
  std::vector<generate::Method> methods;
  for (const int64_t context : contexts) {
    for (const int64_t width : widths) {
      using enum DType;
      const int64_t slots = context - width;
      generate::Method& method = methods.emplace_back();
      method.inputs = {{I32, {1, width}},
                       {F32, {1, 1, width, context}},
                       {I32, {1, width}},
                       {F32, {1, 1, 2, slots}},
                       {F32, {1, 1, slots, 1}},
                       {I32, {1}},
                       {F32, {1}}};
      method.outputs = {
          {F32, {1, width, kToyVocabulary}}, {F32, {1, 1, 2, width}}, {F32, {1, 1, width, 1}}, {F32, {1}}};
      method.bind = [ports = method.outputs](const Tensors& inputs) -> generate::Method::Step {
        const auto outputs = std::make_shared<Tensors>();
        for (const runtime::Port& port : ports) outputs->push_back(Tensor::full(port.dtype, port.shape, 0));
        return [inputs, outputs](bool) -> const Tensors& {
          run_toy(inputs, *outputs);
          return *outputs;
        };
      };
    }
  }
  return {std::move(methods), {.ropes = {{1}}, .positions = 2 * contexts.back(), .is_on_npu = is_on_npu}};
}

Tokens random_tokens(std::mt19937& random, size_t count) {
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kToyVocabulary);
  return tokens;
}

void expect_logits(const generate::Logits& row, std::span<const Token> in_state, std::span<const Token> attended) {
  const std::vector<float> logits = row.reals().to_vector<float>();
  EXPECT_EQ(logits[0], digest_of_tokens(in_state));
  EXPECT_EQ(logits[1], std::accumulate(attended.begin(), attended.end(), 0));
}

TEST(RecurrentState, HoldsEachTokenOnceAfterAnyPromptsDraftsAndRewinds) {
  std::mt19937 random(0);
  for (const Ints& widths : {Ints{1, 5}, Ints{1}, Ints{4}}) {
    for (const bool is_on_npu : {false, true}) {
      generate::Decoder decoder = toy_decoder(widths, {11, 26}, is_on_npu);
      for (int action = 0; action < 2000 && !HasFailure(); ++action) {
        const size_t size = decoder.tokens().size();
        const size_t room = decoder.capacity() - size;
        if (room == 0 || random() % 8 == 0) {
          decoder.rewind(random() % (size + 1));
        } else if (random() % 4 == 0) {
          const generate::Logits last = decoder.feed(random_tokens(random, 1 + random() % room));
          expect_logits(last, decoder.tokens(), decoder.tokens());
        } else {
          ASSERT_GT(decoder.widest_step(), 0);
          const Tokens step = random_tokens(random, 1 + random() % decoder.widest_step());
          const generate::Logits rows = decoder.step(step, true);
          const size_t accepted = random() % step.size();
          const std::span<const Token> text = std::span(decoder.tokens()).first(size + 1 + accepted);
          expect_logits(rows.row(static_cast<int64_t>(accepted)), text, text);
          decoder.rewind(text.size());
        }
      }
    }
  }
}

TEST(RecurrentState, KeepsWhatItLearnedFromEvictedTokens) {
  std::mt19937 random(0);
  generate::LongText text(toy_decoder({1, 5}, {26}));
  text.assign(random_tokens(random, 9), 4, 0);
  for (int action = 0; action < 300 && !HasFailure(); ++action) {
    const Tokens step = random_tokens(random, 1 + random() % text.make_room());
    const generate::Logits rows = text.append(step, true);
    const auto rejected = static_cast<int64_t>(random() % step.size());
    const Tensor last = rows.row(std::ssize(step) - 1 - rejected).reals().clone();
    text.take_back(rejected);
    expect_logits(generate::Logits::of(last), text.tokens(), text.decoder().tokens());
  }
  EXPECT_GT(text.evicted_count(), 200);
}

TEST(RecurrentState, AChangedAnswerCostsOnlyItsOwnTurnAgain) {
  std::mt19937 random(0);
  generate::Decoder decoder = toy_decoder({1, 5}, {200});
  int steps = 0;
  decoder.after_each_step([&] { ++steps; });
  decoder.feed(random_tokens(random, 150));
  decoder.feed(random_tokens(random, 20));
  steps = 0;
  decoder.rewind(165);
  EXPECT_EQ(steps, 3);
}

}  // namespace
}  // namespace hexcast::test
