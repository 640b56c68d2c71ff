// A seeded part of the conformance sweep, and the table of the NPU's faults. `make conformance` runs all of it.

#include "check.h"
#include "hexcast/base/file.h"
#include "intervals.h"
#include "support.h"

namespace hexcast::conformance {
namespace {

std::vector<std::string> fault_names() {
  std::vector<std::string> names;
  for (const passes::FaultRow& row : passes::npu_faults()) names.emplace_back(row.name);
  return names;
}

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const Family& family : families()) names.push_back(family.name);
  return names;
}

const auto kByName = [](const testing::TestParamInfo<std::string>& info) { return info.param; };

class EachFault : public testing::TestWithParam<std::string> {};

// If a later QNN release fails the second check, the row and its workaround can go.
TEST_P(EachFault, ShowsWithoutItsWorkaround) {
  const passes::FaultRow& row = *std::ranges::find(passes::npu_faults(), GetParam(), &passes::FaultRow::name);
  const Case reproducer = reproducer_of(row.fault).with("chip", split(row.chips, ' ').back());
  EXPECT_EQ(check(reproducer).failure, "") << reproducer.text();
  EXPECT_NE(check(reproducer, {row.fault}).failure, "") << reproducer.text();
}

INSTANTIATE_TEST_SUITE_P(Conformance, EachFault, testing::ValuesIn(fault_names()), kByName);

class EachFamily : public testing::TestWithParam<std::string> {};

TEST_P(EachFamily, IsRightOnEachChipAndAtEachPrecision) {
  const Family& family = family_of({GetParam()});
  const std::vector<std::string> chips = split(kChips, ' ');
  const std::vector<std::string> precisions = split(family.precisions, ' ');
  test::Random random(GetParam().size());
  const Ints order = random.order(std::ssize(chips));
  for (size_t i = 0; i < chips.size(); ++i) {
    const std::vector<Case> cases = cases_of(family, chips[order[i]], precisions[i % precisions.size()], 0);
    const Case& chosen = cases[random.between(0, std::ssize(cases) - 1)];
    EXPECT_EQ(check(chosen).failure, "") << chosen.text();
  }
}

INSTANTIATE_TEST_SUITE_P(Conformance, EachFamily, testing::ValuesIn(family_names()), kByName);

TEST(Conformance, AFailureShrinksToItsCondition) {
  const std::string text =
      explain(Case::parse("cat_constant precision=8 number=-2 values=positive"), {passes::Fault::kUniformCatConstant});
  EXPECT_THAT(text, testing::HasSubstr("simplest: cat_constant precision=16\n"));
  EXPECT_THAT(text, testing::HasSubstr("needs place: last; right with first"));
}

TEST(Conformance, TheAllowedErrorIsFourUnitsInTheLastPlace) {
  ir::Builder builder;
  const ir::Graph graph = builder.finish({apply(ir::kSqrt, builder.input("x", {DType::F32, {1}}))});
  const Interval allowed = allowed_intervals(graph, {Tensor::full(DType::F32, {1}, 4)})[graph.outputs[0]];
  EXPECT_EQ(allowed.low.values<float>()[0], 2 - 4 * 0x1p-9F);
  EXPECT_EQ(allowed.high.values<float>()[0], 2 + 4 * 0x1p-9F);
}

TEST(Conformance, TheDocsHoldTheTableOfFaults) {
  const Bytes page = map_file(Path(HEXCAST_DOCS) / "npu.md");
  EXPECT_THAT(std::string(page.text()), testing::HasSubstr(passes::fault_table() + "\n"));
}

}  // namespace
}  // namespace hexcast::conformance
