// What hexcast-run is made of, with a binary of our own in the NPU's place. These tests also run on Arm.

#include "hexcast/generate/continuation.h"
#include "hexcast/qnn/status.h"
#include "hexcast/runtime/runner.h"
#include "support.h"

namespace hexcast::test {
namespace {

using testing::ElementsAre;
using Kind = pte::Instruction::Kind;

class Doubler : public qnn::LoadedBinary {
 public:
  const qnn::BinaryInfo& info() const override { return info_; }
  std::vector<qnn::ProfileEvent> last_profile() override { return {{"twice@0:OpId_1 (cycles)", 7}}; }

  std::vector<Bytes> execute(const std::string&, const std::vector<Bytes>& inputs) override {
    std::vector<float> values = Tensor(DType::F32, {2}, inputs[0]).to_vector<float>();
    for (float& value : values) value *= 2;
    return {Tensor::of({2}, values).bytes()};
  }

 private:
  qnn::BinaryInfo info_ = {.graphs = {{"forward", {{"input_0_"}}, {{"output_0"}}}}};
};

/// total += 2 x, by a delegate and then a CPU kernel. It is read back from a file.
runtime::Runner running_total() {
  const pte::Value pair = {.kind = pte::Value::Kind::Tensor, .shape = {2}};
  pte::Method method = {"forward", {pair, pair, pair, pair, {pte::Value::Kind::Int, 1}}, {0}, {3}};
  method.instructions = {{Kind::Delegate, 0, {0, 1}}, {Kind::Kernel, 0, {1, 2, 4, 3, 3}}, {Kind::Move, 0, {3, 2}}};
  method.kernels = {{"aten::add", "out"}};
  method.delegates = {pte::pack({Bytes::copy_of("binary"), 69, 79, 8})};
  const TemporaryFolder folder;
  pte::write_pte(folder.path() / "model.pte", {{method}});
  return {pte::read_pte(folder.path() / "model.pte").methods[0],
          [](const auto&) { return std::make_unique<Doubler>(); }};
}

TEST(Runtime, RepeatsLeaveBuffersAsOneCallDoes) {
  runtime::Runner runner = running_total();
  const Tensor x = Tensor::of({2}, std::vector{1.0F, -3.0F});
  etdump::Dump dump;
  EXPECT_THAT(runner.run({x})[0].to_vector<float>(), ElementsAre(2, -6));
  EXPECT_THAT(runner.run_repeatedly({x}, {2, 3}, dump)[0].to_vector<float>(), ElementsAre(4, -12));
  EXPECT_THAT(runner.run({x})[0].to_vector<float>(), ElementsAre(6, -18));
  EXPECT_EQ(dump.size(), 3);
  EXPECT_THAT([&] { runner.run({x.to(DType::I32)}); }, fails_with("input 0 must be float32[2]"));
}

TEST(Runtime, ADumpHasEachInstructionAndEachOperator) {
  etdump::Dump written;
  running_total().run_repeatedly({Tensor::full(DType::F32, {2}, 1)}, {}, written);
  const TemporaryFolder folder;
  write_etdump(folder.path() / "dump", written);
  const std::vector<etdump::Event> events = etdump::read_etdump(folder.path() / "dump").at(0).events;
  std::vector<std::string> names;
  for (const etdump::Event& event : events) names.push_back(format("{} {}", event.instruction, event.name));
  ASSERT_THAT(names, ElementsAre("0 DELEGATE_CALL", "1 native_call_add.out", "-1 Method::execute",
                                 "0 twice@0:OpId_1 (cycles)"));
  EXPECT_LE(events[0].length() + events[1].length(), events[2].length());
  EXPECT_TRUE(events[3].is_delegated && events[3].length() == 7);
}

constexpr int64_t kContext = 12;
constexpr int64_t kVocabulary = 7;

/// A model whose next token is the sum of all that its mask lets it see. Its cache holds the tokens.
generate::Method summing_method(int64_t width) {
  const Tensor cache = Tensor::full(DType::U16, {1, 1, 1, kContext - width}, 0);
  const Tensors inputs = {Tensor::full(DType::I32, {1, width}, 0), Tensor::full(DType::U16, {1, 1, width, kContext}, 0),
                          Tensor::full(DType::I32, {1, width}, 0), cache, cache.transposed({0, 1, 3, 2}).clone()};
  return {inputs, [width](const Tensors& given) -> Tensors {
            const Ints seen = joined(given[3].to_vector<int64_t>(), given[0].to_vector<int64_t>());
            std::vector<float> logits(width * kVocabulary);
            for (int64_t row = 0; row < width; ++row) {
              int64_t sum = 0;
              for (int64_t i = 0; i < kContext; ++i)
                sum += given[1].values<uint16_t>()[row * kContext + i] > 0 ? seen[i] : 0;
              logits[row * kVocabulary + sum % kVocabulary] = 1;
            }
            const Tensor fresh = given[0].to(DType::U16);
            return {Tensor::of({1, width, kVocabulary}, logits), fresh.reshaped({1, 1, 1, width}),
                    fresh.reshaped({1, 1, width, 1})};
          }};
}

TEST(Runtime, DecodingSeesTheWholePromptAndStops) {
  generate::Decoder decoder({summing_method(4), summing_method(1)}, {});
  generate::Sampler likeliest(0, 1, 0);
  const generate::Tokens prompt = {1, 2, 3, 4, 5, 2};
  const generate::Continuation cut = continue_prompt(decoder, prompt, likeliest, {100});
  EXPECT_THAT(cut.tokens, ElementsAre(3, 6, 5, 3, 6, 5));
  EXPECT_TRUE(cut.is_cut);
  const generate::Continuation ended = continue_prompt(decoder, prompt, likeliest, {100, {5}});
  EXPECT_THAT(ended.tokens, ElementsAre(3, 6, 5));
  EXPECT_EQ(generate::Timings::from_json(ended.timings.to_json()).generated_tokens, 2);
}

TEST(Runtime, ReleasesCompareByNumber) {
  EXPECT_EQ(qnn::release_of("v2.51.0.260929181845"), "2.51.0");
  EXPECT_TRUE(qnn::is_too_old("2.9.0", "2.51.0"));
  EXPECT_FALSE(qnn::is_too_old("2.51.0", "2.51.3"));
  EXPECT_FALSE(qnn::is_too_old("3.0.0", "2.51.0"));
}

}  // namespace
}  // namespace hexcast::test
