// What each pass achieves. That passes keep a graph's values is the differential test's job.

#include "hexcast/passes/passes.h"

#include <functional>

#include "hexcast/ir/reference.h"
#include "support.h"

namespace hexcast::test {
namespace {

using namespace ir;
using testing::ElementsAre;

class Passes : public testing::Test {
 protected:
  Var constant(const Shape& shape) { return builder_.constant(random_.tensor(shape, 0.5, 2)); }
  Var convolve(Var y) { return builder_.add(Conv{{1, 1}, {1, 1}, {1, 1}}, {y, constant({4, 4, 3, 3})}); }

  /// The ops that remain, once the values are known to be the same.
  std::vector<std::string> after(const std::function<Graph(Graph)>& pass, const Vars& outputs) {
    const Graph before = builder_.finish(outputs);
    const Graph result = pass(before);
    const Tensors sample = {random_.tensor(x_.shape(), -3, 3)};
    EXPECT_GT(sqnr_db(run_reference(before, sample), run_reference(result, sample)), 90);
    return op_names(result);
  }

  Random random_{1};
  Builder builder_;
  Var x_ = builder_.input("x", {DType::F32, {1, 4, 6, 8}});
};

TEST_F(Passes, ABatchNormFoldsIntoTheConvolution) {
  const Var y = (convolve(x_) - constant({4, 1, 1})) * apply(kRsqrt, constant({4, 1, 1})) + constant({4, 1, 1});
  EXPECT_THAT(after(passes::simplify, {y}), ElementsAre("conv"));
}

TEST_F(Passes, AConvolutionWithAnotherReaderKeepsItsWeights) {
  const Var y = convolve(x_);
  EXPECT_THAT(after(passes::simplify, {y * constant({4, 1, 1}), y}), ElementsAre("conv", "mul"));
}

TEST_F(Passes, TransposesAndReshapesCancel) {
  const Var y = reshape(reshape(transpose(transpose(x_, {0, 2, 3, 1}), {0, 3, 1, 2}), {-1}), x_.shape());
  EXPECT_THAT(after(passes::simplify, {-y}), ElementsAre("neg"));
}

TEST_F(Passes, EqualNodesMerge) {
  EXPECT_THAT(after(passes::simplify, {apply(kExp, x_) + apply(kExp, x_)}), ElementsAre("exp", "add"));
}

TEST_F(Passes, ASpelledOutLayerNormFuses) {
  const Var centred = x_ - reduce(Reduce::Kind::Mean, x_, {-1});
  const Var y = centred / apply(kSqrt, reduce(Reduce::Kind::Mean, centred * centred, {-1}) + 1e-5);
  EXPECT_THAT(after(passes::simplify, {y * constant({8}) + constant({8})}), ElementsAre("layer_norm"));
}

TEST_F(Passes, ASpelledOutGeluFuses) {
  const Var y = x_ * 0.5 * (apply(kErf, x_ / std::numbers::sqrt2) + 1);
  EXPECT_THAT(after(passes::simplify, {y}), ElementsAre("gelu"));
}

TEST_F(Passes, WhatOnlyResemblesAGeluStays) {
  const Var y = x_ * 0.5 * (apply(kErf, x_ * 0.7) + 1);
  EXPECT_THAT(after(passes::simplify, {y}), testing::Contains("erf"));
}

TEST_F(Passes, OnlyTheRowsThatASliceKeepsAreComputed) {
  const Var normed = builder_.add(LayerNorm{1e-5}, {x_ + constant({1, 4, 1, 8}), constant({8}), constant({8})});
  const Var y = normed + linear(builder_.add(Softmax{}, {normed}), constant({8, 8}), constant({8}));
  EXPECT_THAT(after(passes::hoist_slices, {narrow(y, 2, 3, 2)}),
              ElementsAre("slice", "add", "layer_norm", "softmax", "matmul", "add"));
}

TEST_F(Passes, ASliceOfColumnsStopsAtAnOpThatMixesThem) {
  const Var y = builder_.add(Softmax{}, {x_}) * constant({1, 1, 1, 8});
  EXPECT_THAT(after(passes::hoist_slices, {narrow(y, 3, 1, 4)}), ElementsAre("softmax", "slice", "slice", "mul"));
}

TEST_F(Passes, AValueOfWhichOthersNeedMoreStaysWhole) {
  const Var y = -x_;
  EXPECT_THAT(after(passes::hoist_slices, {narrow(y, 2, 0, 1), y}), ElementsAre("neg", "slice"));
  EXPECT_THAT(after(passes::hoist_slices, {narrow(y, 2, 0, 1), narrow(y, 2, 1, 1)}),
              ElementsAre("neg", "slice", "slice"));
}

TEST_F(Passes, AResidualBlockTransposesOnlyAtItsEnds) {
  const Var first = convolve(x_);
  const Var y = first + convolve(clamp(first, 0, kInfinity));
  EXPECT_THAT(after(passes::lay_out, {y}), ElementsAre("transpose", "conv", "relu", "conv", "add", "transpose"));
}

TEST_F(Passes, AResidualSumReusesTheTransposeOfItsBranch) {
  const Var rows = swap_axes(x_, 1, 3);
  const Var y = builder_.add(Softmax{}, {rows + builder_.add(Softmax{}, {rows})});
  EXPECT_THAT(after(passes::lay_out, {y}), ElementsAre("transpose", "softmax", "add", "softmax"));
}

}  // namespace
}  // namespace hexcast::test
