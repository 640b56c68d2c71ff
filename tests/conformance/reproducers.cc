// For each row of the table of faults, a case that shows it. `hexcast-conformance --without NAME` finds such cases.

#include "check.h"

namespace hexcast::conformance {
namespace {

using enum passes::Fault;

std::string_view text_of(passes::Fault fault) {
  switch (fault) {
    case kMoveCopiesIntegers: return "index precision=16 encoding=64 op=gather_elements";
    case kQuantizeDequantize: return "unary precision=16 op=exp range=-1e5:1e5";
    case kSkippedSaturation: return "implied_clamp precision=16 op=max_pool clamp=relu6";
    case kUniformCatConstant: return "cat_constant precision=16";
    case kClampIgnoresBounds: return "pair precision=16 encoding=64 op=square then=relu6 values=sparse";
    case kClampRescaling: return "clamp precision=16 encoding=0.25 bounds=-1:1 range=-1e5:1e5";
    case kFixedOutputEncoding: return "unary precision=16 op=hardsigmoid";
    case kClippedFunction:
      return "unary_shapes precision=16 encoding=0.25 levels=signed op=sin shape=1x65536 values=sparse";
    case kFineAveragePool: return "pool precision=16 op=average size=16x16 inputs=64 kernel=8 stride=8";
    case kFineSoftmaxInput: return "softmax precision=16 shape=16x2 values=tiny";
    case kSoftmaxZeroPoint: return "softmax precision=16 levels=signed shape=2x1024";
    case kFineLogSoftmaxOutput: return "softmax precision=16 encoding=0.25 op=log_softmax shape=16x2";
    case kSoftmaxAt8Bits: return "softmax precision=8 shape=2x1024";
    case kLayerNormAt8Bits: return "norm precision=8 shape=3x31 epsilon=1e-12 values=uniform";
    case kQuantizedLogSoftmax: return "softmax precision=16 op=log_softmax shape=63x65";
    case kGeluBelowZero: return "unary precision=16 op=gelu range=-100:2";
    case kSiluRows: return "fused precision=16 then=silu";
    case kWideFunctionInput: return "unary precision=16 op=exp range=-30000:1";
    case kNarrowFunctionInput: return "unary precision=16 op=elu range=-0.001:0.001";
    case kQuantizedLog: return "unary precision=16 op=log range=0:1";
    case kQuantizedPrelu: return "broadcast precision=16 op=prelu";
    case kQuantizedPowOfNumber: return "with_number precision=8 op=pow number=0.5 side=first values=sparse";
    case kSubtractedConstant: return "after_floats";
    case kQuantizedZeroOverZero: return "masked_mean";
    case kUnlikeComparison: return "binary precision=8 op=lt first=-300:300";
    case kLongQuantizedSum: return "reduce precision=16 op=mean shape=1x65536 values=offset";
    case kCoarseSum: return "reduce precision=16 encoding=64 shape=63x65 axis=all values=positive";
    case kAsymmetricFactor: return "matmul precision=16 inputs=64 factor=asymmetric";
    case kLargeFactor: return "matmul precision=16 rows=32 inputs=64 factor=signed allowance=steps";
    case kDilatedWideWeights: return "conv precision=16 dilation=2 weights=16";
    case kTinyWeights: return "linear precision=16 channel=tiny";
    case kTinyWeightsAt8Bits: return "conv precision=8 groups=depthwise channel=tiny";
    case kBiasScale: return "linear precision=8 bias=float";
    case kLargeBias: return "linear precision=16 bias=float values=tiny";
    case kRunTimeBias: return "conv precision=16 operand=input bias=input";
    case kRunTimeConvWeights: return "conv precision=16 size=1x64 inputs=33 kernel=19 operand=input values=offset";
    case kBlockwiseLinear: return "linear precision=16 outputs=65 weights=blocks";
    case kNarrowConv3dWeights: return "conv precision=16 size=3x4x5 kernel=2 weights=4";
    case kTwoBitWeights: return "linear precision=16 weights=2";
    case kDeepMatMul: return "matmul rows=7 inputs=65536 outputs=1 second=transposed";
    case kFusedActivation: return "fused then=tanh";
    case kLinearBetweenReshapes: return "linear rows=2x2x3x5";
    case kConv1dPadding: return "conv size=1x8 kernel=5 padding=2";
    case kPaddingBeyondKernel: return "conv precision=16 size=1x1024 kernel=1 padding=2";
    case kDepthwiseStride: return "conv size=20x20 inputs=64 groups=depthwise stride=4";
    case kNarrowDepthwise: return "conv precision=8 inputs=3 groups=depthwise kernel=2 stride=2";
    case kNineRowDepthwise: return "conv size=31x33 inputs=32 groups=depthwise kernel=9 stride=2";
    case kOneTapDepthwise: return "conv precision=16 size=3x3 inputs=512 groups=depthwise kernel=1";
    case kLongKernel: return "conv precision=16 size=20x20 inputs=32 groups=depthwise kernel=9 weights=16";
    case kDepthwiseMultiplier: return "conv size=16x8 inputs=2 groups=depthwise multiplier=8 padding=0x2 dilation=2";
    case kTransposedConv: return "conv precision=16 op=transposed inputs=8 groups=2";
    case kAddAfterTransposedConv: return "conv precision=16 op=transposed bias=input";
    case kUnevenAveragePool: return "pool op=average size=7x9 stride=2 rounding=ceil";
    case kPaddedPoolOfBatch: return "pool batch=2 inputs=32 stride=2 padding=1";
    case kWideMaxPool: return "pool precision=8 size=1x1024 inputs=8";
    case kThinGridSample: return "grid_sample precision=16 size=1x8 align=corners";
    case kShuffleOfOnePixel: return "channel_shuffle precision=16 groups=2 shape=1x513x1x1";
    case kExpRange: return "unary op=exp range=-1e5:1e5";
    case kClampOfClamp: return "clamp_twice";
    case kPoleAtZero: return "unary op=log range=-0.001:0.001";
    case kAtanRange: return "unary op=atan range=-1e5:1e5";
    case kNearZero: return "unary op=atan range=-0.001:0.001";
    case kLargeAngle: return "unary op=sin range=-1e5:1e5";
    case kDivisorRange: return "binary_fp16 op=div";
    case kPowRange: return "binary_fp16 op=pow";
    case kSoftmaxOffset: return "softmax shape=5x64 values=offset";
    case kLongSoftmax: return "softmax shape=1x65537 values=wide";
    case kFp16LogSoftmax: return "softmax op=log_softmax shape=5x64 values=large";
    case kCumSum: return "reduce op=cumsum shape=1x8000 values=positive";
    case kRmsNormOfRank4: return "norm op=rms_norm shape=4x17x2x32";
    case kRmsNormWidth: return "norm precision=16 op=rms_norm shape=1x1025";
    case kWideGroupNorm: return "group_norm precision=16 groups=32 channels_of_group=33";
    case kInputBeyondFp16: return "binary_fp16 op=lt";
    case kPadBeforeTranspose: return "pad shape=1x5x3x5 axis=last_two widths=0x1 then=transpose";
    case kMergedPad: return "padded_window widths=3x3";
    case kShiftBeforeSum: return "shifted_sum precision=16";
    case kMergedCrop: return "padded_window mode=crop";
    case kMergedCat: return "chain precision=16 op=cat axes=2 shape=1x32x14x14 after=conv then=conv";
    case kCropOfCat: return "chain op=roll second=crop_start axes=1x2";
    case kTileBeforeCat: return "sequence_chain precision=16 encoding=1.5 second=repeat third=cat after=linear";
    case kReshapeOfOneRow: return "chain op=repeat axes=2 layout=channels_last shape=1x3x1x16 after=conv";
    case kEdgePad: return "pad mode=edge";
    case kGatherRowBytes: return "index precision=16 shape=16x40x16 axis=1 count=46 indices=constant";
    case kGatherFromOddRows: return "index precision=8 shape=3x31 count=1025";
    case kGatherFromMatrices: return "index precision=fp16 shape=16x40x16 axis=1 index_dtype=int32";
    case kLongIndexAxis: return "search op=topk shape=1x66000";
    case kIntegerCatConstant: return "longer_mask";
    case kIntegerComparison: return "valid_indices";
    case kCastToInteger: return "cast to=int64";
    case kCastToBool: return "cast to=bool";
    case kCastFromBytes: return "cast from=uint8 to=float32";
    case kLargeIntegerSum: return "reduce op=cumsum dtype=int32 shape=1x4096";
    case kLongInt64Rows: break;
  }
  return "integers dtype=int64 largest=1e9 shape=2x5000";
}

}  // namespace

Case reproducer_of(passes::Fault fault) { return Case::parse(text_of(fault)); }

}  // namespace hexcast::conformance
