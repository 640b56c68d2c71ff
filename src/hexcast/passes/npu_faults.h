#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace hexcast::passes {

/// A case that Qualcomm's validator accepts, and that the NPU then computes wrongly or fails to compile.
enum class Fault : uint8_t {
  // Encodings
  kMoveCopiesIntegers,
  kQuantizeDequantize,
  kSkippedSaturation,
  kUniformCatConstant,
  kClampIgnoresBounds,
  kClampRescaling,
  kFixedOutputEncoding,
  kClippedFunction,
  kFineAveragePool,
  kFineSoftmaxInput,
  kSoftmaxZeroPoint,
  kFineLogSoftmaxOutput,
  kSoftmaxAt8Bits,
  kLayerNormAt8Bits,
  kQuantizedLogSoftmax,
  kGeluBelowZero,
  kSiluRows,
  kWideFunctionInput,
  kNarrowFunctionInput,
  kQuantizedLog,
  kQuantizedPrelu,
  kQuantizedPowOfNumber,
  kSubtractedConstant,
  kQuantizedZeroOverZero,
  kUnlikeComparison,
  kLongQuantizedSum,
  kCoarseSum,
  // Matmuls, convolutions and other window ops
  kAsymmetricFactor,
  kLargeFactor,
  kDilatedWideWeights,
  kTinyWeights,
  kTinyWeightsAt8Bits,
  kBiasScale,
  kLargeBias,
  kRunTimeBias,
  kRunTimeConvWeights,
  kBlockwiseLinear,
  kNarrowConv3dWeights,
  kTwoBitWeights,
  kDeepMatMul,
  kFusedActivation,
  kLinearBetweenReshapes,
  kConv1dPadding,
  kPaddingBeyondKernel,
  kDepthwiseStride,
  kNarrowDepthwise,
  kNineRowDepthwise,
  kOneTapDepthwise,
  kLongKernel,
  kDepthwiseMultiplier,
  kTransposedConv,
  kAddAfterTransposedConv,
  kUnevenAveragePool,
  kWideMaxPool,
  kPaddedPoolOfBatch,
  kThinGridSample,
  kShuffleOfOnePixel,
  // Functions in fp16
  kExpRange,
  kClampOfClamp,
  kPoleAtZero,
  kAtanRange,
  kNearZero,
  kLargeAngle,
  kDivisorRange,
  kPowRange,
  kSoftmaxOffset,
  kLongSoftmax,
  kFp16LogSoftmax,
  kCumSum,
  kRmsNormOfRank4,
  kRmsNormWidth,
  kWideGroupNorm,
  kInputBeyondFp16,
  // Moves and integers
  kPadBeforeTranspose,
  kMergedPad,
  kShiftBeforeSum,
  kMergedCrop,
  kMergedCat,
  kCropOfCat,
  kTileBeforeCat,
  kReshapeOfOneRow,
  kEdgePad,
  kGatherRowBytes,
  kGatherFromOddRows,
  kGatherFromMatrices,
  kLongIndexAxis,
  kIntegerCatConstant,
  kIntegerComparison,
  kCastToInteger,
  kCastToBool,
  kCastFromBytes,
  kLargeIntegerSum,
  kLongInt64Rows,
};

struct FaultRow {
  Fault fault;
  std::string_view name;
  std::string_view op;
  std::string_view condition;
  std::string_view workaround;
  /// The HTP versions and the QNN release with which the emulator shows the fault.
  std::string_view chips = "v68 v73 v79";
  std::string_view release = "2.51";
};

std::span<const FaultRow> npu_faults();
const FaultRow& row_of(Fault fault);

/// Returns the table of faults in Markdown, as it appears in docs/npu.md.
std::string fault_table();

/// All workarounds apply on every chip. Only the test of a fault leaves one out, to show that the fault is still there.
struct Workarounds {
  std::optional<Fault> left_out = std::nullopt;

  bool avoid(Fault fault) const { return left_out != fault; }
};

}  // namespace hexcast::passes
