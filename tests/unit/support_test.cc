// The measure by which the other unit tests judge.

#include "support.h"

#include "hexcast/ir/ops/elementwise.h"

namespace hexcast::test {
namespace {

using ir::kInfinity;

Tensors pair_of(double first, double second) { return {Tensor::of({2}, std::vector{first, second})}; }

TEST(TestSqnr, ANanInTheReferenceFailsUnlessItIsExpectedThere) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT([&] { sqnr_db(pair_of(1, nan), pair_of(1, nan)); }, fails_with("the reference has NaN"));
  EXPECT_EQ(sqnr_db(pair_of(1, nan), pair_of(1, nan), Nans::Expected), kInfinity);
  EXPECT_EQ(sqnr_db(pair_of(1, nan), pair_of(1, 2), Nans::Expected), -kInfinity);
  EXPECT_EQ(sqnr_db(pair_of(1, 2), pair_of(1, nan), Nans::Expected), -kInfinity);
}

TEST(TestSqnr, InfinitiesMustAgree) {
  EXPECT_EQ(sqnr_db(pair_of(1, kInfinity), pair_of(1, kInfinity)), kInfinity);
  EXPECT_EQ(sqnr_db(pair_of(1, kInfinity), pair_of(1, -kInfinity)), -kInfinity);
  EXPECT_EQ(sqnr_db(pair_of(1, kInfinity), pair_of(1, 65504)), -kInfinity);
  EXPECT_EQ(sqnr_db(pair_of(1, 2), pair_of(1, kInfinity)), -kInfinity);
}

}  // namespace
}  // namespace hexcast::test
