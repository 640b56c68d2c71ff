// Graphs that Qualcomm's validator accepts and the NPU then gets wrong, if they are lowered as they stand.

#include "emulate.h"
#include "hexcast/ir/reference.h"
#include "hexcast/quant/weights.h"
#include "support.h"

namespace hexcast::test {
namespace {

using namespace ir;

class Guards : public testing::Test {
 protected:
  Var input(const Shape& shape, double low = -3, double high = 3, DType dtype = DType::F32) {
    sample_.push_back(random_.tensor(shape, low, high, dtype));
    return builder_.input(format("x{}", sample_.size()), {dtype, shape});
  }

  Var quantized_input(const Shape& shape, double low, double high, const Grid& grid = kUnsigned16) {
    return requantize(input(shape, low, high), fit_range({low, high}, grid));
  }

  Var constant(const Shape& shape) { return builder_.constant(random_.tensor(shape)); }

  Var encoded(Var y, double low, double high, const Grid& grid = kUnsigned16) {
    builder_.set_encoding(y, fit_range({low, high}, grid));
    return y;
  }

  /// Of the emulator against the reference evaluation, with nothing on the CPU.
  double sqnr_on_npu(Var y) {
    const Graph graph = builder_.finish({y});
    const Emulated emulated = emulate(graph, sample_);
    EXPECT_EQ(describe(emulated.coverage.on_cpu), "");
    return sqnr_db(run_reference(graph, sample_), emulated.outputs);
  }

  Random random_{1};
  Builder builder_;
  Tensors sample_;
};

TEST_F(Guards, AReshapeIntoAnotherEncodingRescales) {
  EXPECT_GT(sqnr_on_npu(encoded(reshape(quantized_input({4, 32}, -1, 1), {8, 16}), -9, 3)), 60);
}

TEST_F(Guards, ATransposeIntoAnotherEncodingRescales) {
  EXPECT_GT(sqnr_on_npu(encoded(transpose(quantized_input({4, 32}, -1, 1), {1, 0}), -9, 3)), 60);
}

TEST_F(Guards, AGatherIntoAnotherEncodingRescales) {
  EXPECT_GT(sqnr_on_npu(encoded(gather(quantized_input({9, 32}, -1, 1), 0, input({5}, 0, 8, DType::I64)), -9, 3)), 60);
}

TEST_F(Guards, AProductWithAnOffset8BitFactorIsExact) {
  const Var a = quantized_input({1, 32, 64}, -1, 1);
  EXPECT_GT(sqnr_on_npu(encoded(matmul(a, quantized_input({1, 64, 32}, -0.1, 1, kUnsigned8)), -12, 12)), 50);
}

TEST_F(Guards, WeightsAtTheEndOf16BitsAreExact) {
  const Tensor weights = Tensor::full(DType::F32, {32, 64, 1, 1}, 1);
  const Var rounded = builder_.constant(weights, quant::encode_weights(weights, 0, {DType::I16, -32767, 32767}), "");
  const Var y = builder_.add(Conv{{1, 1}, {0, 0}, {1, 1}}, {quantized_input({1, 64, 4, 8}, -1, 1), rounded});
  EXPECT_GT(sqnr_on_npu(encoded(y, -16, 16)), 75);
}

TEST_F(Guards, AChannelOfTinyWeightsStaysTiny) {
  Tensor weights = random_.tensor({32, 64, 1, 1});
  for (float& weight : weights.mutable_values<float>().first(8 * 64)) weight *= 1e-7F;
  const Var x = quantized_input({1, 64, 4, 8}, -1, 1);
  Vars results;
  for (const char* scheme : {"16a8w", "16a16w"}) {
    const Encoding encoding = quant::encode_weights(weights, 0, *quant::find_scheme(scheme).weights);
    results.push_back(
        encoded(builder_.add(Conv{{1, 1}, {0, 0}, {1, 1}}, {x, builder_.constant(weights, encoding, "")}), -12, 12));
  }
  EXPECT_GT(sqnr_on_npu(encoded(concat(results, 1), -12, 12)), 65);
}

TEST_F(Guards, A16BitAverageTakesAFineOutputEncoding) {
  const Var y =
      builder_.add(Pool{Pool::Kind::Average, {8, 8}, {8, 8}, {0, 0}}, {quantized_input({1, 64, 16, 16}, -4, 4)});
  EXPECT_GT(sqnr_on_npu(encoded(y, -1, 1)), 60);
}

TEST_F(Guards, ALayerNormTakesAnAsymmetricGain) {
  const Var gain = builder_.constant(random_.tensor({64}, 0.5, 2), fit_range({0, 2}, kUnsigned16), "");
  const Var y = builder_.add(LayerNorm{1e-5}, {quantized_input({8, 64}, -3, 3), gain, constant({64})});
  EXPECT_GT(sqnr_on_npu(encoded(y, -6, 6)), 60);
}

TEST_F(Guards, AnRmsNormTakesABatchOfRank4) {
  EXPECT_GT(sqnr_on_npu(builder_.add(RmsNorm{1e-5}, {input({4, 17, 2, 32}), constant({32})})), 55);
}

TEST_F(Guards, A16BitLogarithmIsRightNearZero) {
  EXPECT_GT(sqnr_on_npu(encoded(apply(kLog, quantized_input({512}, 0.002, 1)), -7, 0)), 50);
}

TEST_F(Guards, AHardSigmoidTakesAnyOutputEncoding) {
  EXPECT_GT(sqnr_on_npu(encoded(apply(kHardSigmoid, quantized_input({512}, -1, 1)), 0, 0.7)), 55);
}

TEST_F(Guards, ZerosPaddedOntoTheLastAxisSurviveATranspose) {
  EXPECT_GT(sqnr_on_npu(transpose(pad(input({1, 5, 3, 5}), {{0, 0, 0, 0}, {0, 0, 1, 1}}), {0, 2, 3, 1})), 60);
}

TEST_F(Guards, AGatherTakesManyRowsOf32Bytes) {
  const Var x = quantized_input({16, 40, 16}, -1, 1);
  EXPECT_GT(sqnr_on_npu(gather(x, 1, builder_.constant(random_.tensor({46}, 0, 39, DType::I64)))), 60);
}

TEST_F(Guards, AClampHoldsItsBoundsInsideAWiderEncoding) {
  const Var x = quantized_input({8, 64}, -3, 3);
  const Var sum = encoded(x + quantized_input({8, 64}, -3, 3), -8, 8);
  const Var above_half = encoded(clamp(x, 0.5, kInfinity), -8, 8);
  EXPECT_GT(sqnr_on_npu(encoded(concat({encoded(clamp(sum, -1, 1), -8, 8), above_half}, 0), -8, 8)), 60);
}

TEST_F(Guards, AnFp16ActivationAfterAProductIsAsExactAsAlone) {
  const Var x = input({256, 32}, -1, 1);
  Vars results;
  for (const UnaryFunction* function : {&kGelu, &kSigmoid, &kTanh}) {
    results.push_back(apply(*function, linear(x, constant({64, 32}), constant({64}))));
  }
  EXPECT_GT(sqnr_on_npu(concat(results, 1)), 60);
}

TEST_F(Guards, A16BitGeluIsZeroFarBelowZero) {
  EXPECT_GT(sqnr_on_npu(encoded(apply(kGelu, quantized_input({64, 64}, -100, 4)), -0.2, 4)), 55);
}

TEST_F(Guards, ATransposedConvolutionTakesQuantizedWeightsAtRunTime) {
  const Vars operands = {input({3, 5, 16, 2}), input({5, 3, 5, 5})};
  const Graph floats = builder_.finish({builder_.add(Conv{{3, 1}, {1, 0}, {1, 1}, 1, true, {0, 0}}, operands)});
  const Graph graph = quantized(floats, sample_, {quant::find_scheme("16a8w")});
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 45);
}

TEST_F(Guards, AnFp16SoftmaxTakesLargeScores) {
  const Var scores = input({64, 256}, 96, 104);
  sample_[0] = round_to_fp16(sample_[0]);
  EXPECT_GT(sqnr_on_npu(builder_.add(Softmax{}, {scores})), 55);
}

TEST_F(Guards, ADepthwiseStrideMaySkipInputs) {
  EXPECT_GT(
      sqnr_on_npu(builder_.add(Conv{{4, 4}, {0, 0}, {1, 1}, 64}, {input({1, 64, 20, 20}), constant({64, 1, 3, 3})})),
      55);
}

TEST_F(Guards, ADilatedDepthwiseConvolutionMayMultiplyChannels) {
  EXPECT_GT(sqnr_on_npu(builder_.add(Conv{{1, 1}, {0, 2}, {2, 2}, 2}, {input({1, 2, 16, 8}), constant({16, 1, 3, 3})})),
            55);
}

TEST_F(Guards, ASigmoidCompilesBetweenVolumes) {
  const auto convolve = [&](Var x) {
    return builder_.add(Conv{{1, 1, 1}, {0, 0, 0}, {1, 1, 1}}, {x, constant({4, 4, 1, 1, 1})});
  };
  EXPECT_GT(sqnr_on_npu(convolve(apply(kSigmoid, convolve(input({1, 4, 5, 8, 9}))))), 50);
}

TEST_F(Guards, LongRowsOfIntegersStayExact) {
  EXPECT_EQ(sqnr_on_npu(input({2, 5000}, -1e9, 1e9, DType::I64) + 1), kInfinity);
}

}  // namespace
}  // namespace hexcast::test
