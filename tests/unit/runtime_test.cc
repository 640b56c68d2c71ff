// The runner of a method, with a binary of our own in the NPU's place. These tests also run on Arm.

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

 private:
  Call bind_graph(size_t, const std::vector<Bytes>& inputs, const std::vector<Bytes>& outputs) override {
    return [x = Tensor(DType::F32, {2}, inputs[0]), y = Tensor(DType::F32, {2}, outputs[0])]() mutable {
      for (size_t i = 0; i < 2; ++i) y.mutable_values<float>()[i] = 2 * x.values<float>()[i];
    };
  }

  qnn::BinaryInfo info_ = {
      .graphs = {{"forward", {{.name = "input_0_", .shape = {2}}}, {{.name = "output_0", .shape = {2}}}}}};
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
          {[](const auto&) { return std::make_shared<Doubler>(); }}};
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

TEST(Runtime, AProgramsSignaturesDependOnAllOfIt) {
  const auto signature_in = [](const std::string& second_binary) {
    pte::Program program = {{{"forward"}}};
    for (const std::string& binary : {std::string("shared"), second_binary})
      program.methods[0].delegates.push_back(pte::pack({Bytes::copy_of(binary), 69, 79, 8}));
    sign_delegates(program);
    EXPECT_FALSE(is_damaged(program.methods[0].delegates[0], true));
    return program.methods[0].delegates[0].payload.read<uint64_t>(4);
  };
  EXPECT_EQ(signature_in("one"), signature_in("one"));
  EXPECT_NE(signature_in("one"), signature_in("another"));
}

TEST(Runtime, ReleasesCompareByNumber) {
  EXPECT_EQ(qnn::release_of("v2.51.0.260929181845"), "2.51.0");
  EXPECT_TRUE(qnn::is_too_old("2.9.0", "2.51.0"));
  EXPECT_FALSE(qnn::is_too_old("2.51.0", "2.51.3"));
  EXPECT_FALSE(qnn::is_too_old("3.0.0", "2.51.0"));
}

}  // namespace
}  // namespace hexcast::test
