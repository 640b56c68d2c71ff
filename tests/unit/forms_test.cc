// The rewrites that make a graph cheaper on the NPU: that they apply, when they must not, and that the answer stays.

#include "hexcast/compiler/forms.h"

#include "emulate.h"
#include "hexcast/compiler/candidates.h"
#include "hexcast/emit/runtimes.h"
#include "hexcast/ir/reference.h"
#include "hexcast/passes/passes.h"
#include "support.h"

namespace hexcast::test {
namespace {

using namespace ir;

Graph with_cheap_layouts(const Graph& graph) { return compiler::with_cheap_layouts(graph, qnn::find_chip("SM8750")); }

class Forms : public testing::Test {
 protected:
  static constexpr int64_t kTokens = 32;
  static constexpr int64_t kWidth = 64;

  Var input(const Shape& shape, double low = -1) {
    sample_.push_back(random_.tensor(shape, low));
    return builder_.input(format("x{}", sample_.size()), {DType::F32, shape});
  }

  Var constant(const Shape& shape) { return builder_.constant(random_.tensor(shape, -0.3, 0.3)); }
  Var project(Var x, int64_t outputs) { return linear(x, constant({outputs, kWidth}), constant({outputs})); }
  static Var by_head(Var x) { return swap_axes(reshape(x, {x.size(0), kTokens, 2, -1}), 1, 2); }

  /// With one layer for queries, keys and values, a mask, and a factor for each row.
  Var transformer_block(int64_t batch) {
    const Var x = input({batch, kTokens, kWidth});
    const Var all = transpose(reshape(project(x, 3 * kWidth), {batch, kTokens, 3, 2, -1}), {2, 0, 3, 1, 4});
    const Var scores = matmul(select(all, 0, 0) * 0.2, swap_axes(select(all, 0, 1), 2, 3));
    const Var shares = builder_.add(Softmax{}, {scores + input({batch, 1, kTokens, kTokens})});
    const Var mixed = matmul(shares, select(all, 0, 2)) * input({batch, 1, kTokens, 1}, 0);
    const Var sum = x + project(reshape(swap_axes(mixed, 1, 2), x.shape()), kWidth);
    const Var normed = builder_.add(LayerNorm{1e-5}, {sum, constant({kWidth}), constant({kWidth})});
    return apply(kGelu, project(normed, kWidth));
  }

  Graph at_16_bits(const Vars& outputs, bool per_channel = true) {
    const quant::Options options = {.scheme = quant::find_scheme("16a8w"), .settings = {.per_channel = per_channel}};
    return passes::legalize(passes::simplify(quantized(builder_.finish(outputs), sample_, options)));
  }

  /// How often an op remains, once the values are known to be the same but for rounding.
  int64_t count_after(const Graph& before, const Graph& after, const std::string& op) {
    verify(after);
    EXPECT_GT(sqnr_db(run_reference(before, sample_), run_reference(after, sample_)), 65);
    return std::ranges::count(op_names(after), op);
  }

  Random random_{1};
  Builder builder_;
  Tensors sample_;
};

TEST_F(Forms, QueriesKeysAndValuesGetALayerEach) {
  const Var y = transformer_block(2);
  for (const bool per_channel : {true, false}) {
    const Graph graph = at_16_bits({y}, per_channel);
    EXPECT_EQ(count_after(graph, passes::split_linears(graph), "slice"), 0);
  }
}

TEST_F(Forms, AFusedLayerOfAnyWidthIsSplitBeforeATranspose) {
  const Var all = reshape(project(input({1, kTokens, kWidth}), 3 * 48), {1, kTokens, 3, 4, 12});
  const Var by_part = transpose(all, {2, 0, 3, 4, 1});
  const Graph graph = at_16_bits({select(by_part, 0, 0) * select(by_part, 0, 1) + select(by_part, 0, 2)});
  EXPECT_EQ(count_after(graph, passes::split_linears(graph), "slice"), 0);
}

TEST_F(Forms, EachOrderOfFiveAxesBecomesFastTransposes) {
  for (const Shape& shape : {Shape{2, 3, 4, 5, 6}, Shape{1, 3, 1, 5, 6}}) {
    Ints order = sequence(0, 5);
    while (std::ranges::next_permutation(order).found) {
      Builder builder;
      const Graph graph = builder.finish({transpose(builder.input("x", {DType::F32, shape}), order)});
      const Graph split = passes::split_slow_transposes(graph);
      const Tensors sample = {random_.tensor(shape)};
      EXPECT_EQ(run_reference(split, sample)[0].to_vector<float>(), run_reference(graph, sample)[0].to_vector<float>());
      for (const Node& node : split.nodes) {
        const auto* op = node.as<Transpose>();
        EXPECT_TRUE(op == nullptr || op->order.size() < 5 || op->order[0] == 0 || op->order == (Ints{2, 0, 3, 1, 4}));
      }
    }
  }
}

TEST_F(Forms, TheGroupNormOfAnImageIsOneOpWithItsGainAndBias) {
  const Conv pointwise = {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}};
  const auto standardized = [&](Var x, int64_t groups, double epsilon) {
    const Var rows = reshape(x, {x.size(0), groups, -1});
    const auto filled = [&](double value) { return full(builder_, DType::F32, {rows.size(2)}, value); };
    return reshape(builder_.add(LayerNorm{epsilon}, {rows, filled(1), filled(0)}), x.shape());
  };
  const Var image = builder_.add(pointwise, {input({2, 3, 5, 7}), constant({12, 3, 1, 1})});
  const Var affine = standardized(image, 4, 1e-5) * constant({1, 12, 1, 1}) + constant({1, 12, 1, 1});
  const Var shared = standardized(image, 12, 1e-5);
  const Graph graph = at_16_bits({affine, shared * constant({1, 12, 1, 1}), -shared, standardized(image, 2, 1e-12),
                                  standardized(input({2, 12, 5, 7}), 12, 1e-5)});
  const Graph found = passes::find_group_norms(graph, 16);
  EXPECT_EQ(count_after(graph, found, "group_norm"), 2);
  EXPECT_EQ(count_after(graph, found, "layer_norm"), 2);
  EXPECT_EQ(count_after(graph, found, "mul"), 1);
  EXPECT_EQ(count_after(graph, found, "add"), 0);
  EXPECT_EQ(count_after(graph, passes::find_group_norms(graph, 8), "mul"), 2);
}

TEST_F(Forms, AWeightedSumOfTapsIsAMatmul) {
  const Var x = input({2, 3, 5, 4});
  const auto resampled = [&](const Shape& factors) {
    const Var taps = gather(x, 2, builder_.constant(Tensor::of({6}, std::vector<int64_t>{0, 0, 1, 2, 3, 4})));
    return reduce(Reduce::Kind::Sum, reshape(taps, {6, 2, 3, 4}) * constant(factors), {2});
  };
  // Factors that differ from channel to channel make no one matrix.
  const Graph graph = at_16_bits({resampled({1, 2, 3, 1}), resampled({1, 1, 3, 1}), resampled({6, 2, 3, 1})});
  EXPECT_EQ(count_after(graph, passes::resample_by_matmuls(graph, 16), "matmul"), 2);
  EXPECT_EQ(count_after(graph, passes::resample_by_matmuls(graph, 8), "matmul"), 0);
}

TEST_F(Forms, SlowFormsOfImageOpsAreReplaced) {
  const Conv pointwise = {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}};
  const Var image = builder_.add(pointwise, {input({2, 3, 12, 9}), constant({6, 3, 1, 1})});
  const auto pooled = [&](const Ints& kernel, const Ints& stride) {
    return builder_.add(Pool{Pool::Kind::Average, kernel, stride, {0, 0}}, {image});
  };
  const Var shuffled = reshape(swap_axes(reshape(image, {2, 2, 3, 12, 9}), 1, 2), image.shape());
  const Var mirrored = builder_.add(Pad{{0, 0, 2, 1}, {0, 0, 0, 3}, Pad::Mode::Reflect}, {image});
  const Graph graph = builder_.finish({pooled({4, 3}, {4, 3}), pooled({6, 3}, {3, 2}), pooled({3, 1}, {3, 4}),
                                       pooled({2, 1}, {2, 1}), -shuffled, mirrored});
  const Graph formed = compiler::in_form(with_cheap_layouts(graph), {});
  EXPECT_EQ(count_after(graph, formed, "avg_pool"), 1);
  EXPECT_EQ(count_after(graph, formed, "channel_shuffle"), 1);
  EXPECT_EQ(count_after(graph, formed, "pad"), 0);
}

TEST_F(Forms, ALayerThatIsAlsoReadWholeStaysOne) {
  const Var y = project(input({kTokens, kWidth}), kWidth);
  const Graph graph = at_16_bits({narrow(y, 1, 0, 32), -y});
  EXPECT_EQ(count_after(graph, passes::split_linears(graph), "matmul"), 1);
}

TEST_F(Forms, InterleavedPartsOfALayerStaySlices) {
  const Var y = reshape(project(input({kTokens, kWidth}), 128), {kTokens, 2, 2, 32});
  const Graph graph = at_16_bits({-narrow(y, 2, 0, 1), -narrow(y, 2, 1, 1)});
  EXPECT_EQ(count_after(graph, passes::split_linears(graph), "slice"), 2);
}

TEST_F(Forms, AFactorOnQueriesOrScoresFoldsIntoTheLayer) {
  const Var x = input({1, kTokens, kWidth});
  const Var keys = swap_axes(by_head(project(x, kWidth)), 2, 3);
  const Graph graph =
      at_16_bits({matmul(by_head(project(x, kWidth)) * 0.3, keys), matmul(by_head(project(x, kWidth)), keys) * 0.125});
  EXPECT_EQ(count_after(graph, graph, "mul"), 2);
  EXPECT_EQ(count_after(graph, passes::fold_factors(graph), "mul"), 0);
}

TEST_F(Forms, ANegativeFactorStaysAndSoDoesOneOnASharedTensor) {
  const Var x = input({1, kTokens, kWidth});
  const Var shared = by_head(project(x, kWidth));
  const Graph graph = at_16_bits({by_head(project(x, kWidth)) * -0.3, shared * 0.3, -shared});
  EXPECT_EQ(count_after(graph, passes::fold_factors(graph), "mul"), 2);
}

TEST_F(Forms, AFactorStaysWhereTheLayerBeforeItClips) {
  Graph graph = at_16_bits({by_head(project(input({1, kTokens, kWidth}), kWidth)) * 0.3});
  for (const Node& node : graph.nodes) {
    if (node.as<Requantize>() == nullptr && !node.applies(kMul))
      graph.values[node.outputs[0]].type.encoding = fit_range({-0.5, 0.5}, kUnsigned16);
  }
  EXPECT_EQ(count_after(graph, passes::fold_factors(graph), "mul"), 1);
}

TEST_F(Forms, EachFormHasItsOwnOps) {
  const Graph graph = at_16_bits({transformer_block(1)});
  const Graph laid_out = with_cheap_layouts(graph);
  for (const compiler::Form& form : compiler::forms_to_try()) {
    SCOPED_TRACE(form.name);
    const Graph formed = in_form(laid_out, form);
    // These heads are narrow enough to be split by default.
    EXPECT_EQ(count_after(graph, formed, "softmax"), form.is_adaptive ? 2 : 1);
    EXPECT_EQ(count_after(graph, formed, "transpose"), form.is_adaptive ? 0 : 4);
    EXPECT_EQ(count_after(graph, formed, "conv"), form.convolves_linears ? 5 : 0);
  }
}

TEST_F(Forms, WideQuantizedHeadsStayTogether) {
  const Graph graph = with_cheap_layouts(at_16_bits({transformer_block(1)}));
  EXPECT_EQ(count_after(graph, passes::split_heads(graph, kWidth / 2), "softmax"), 2);
  EXPECT_EQ(count_after(graph, passes::split_heads(graph, kWidth / 2 - 1), "softmax"), 1);
  EXPECT_EQ(count_after(graph, passes::split_heads(graph, kWidth / 2, kTokens + 1), "softmax"), 1);
}

TEST_F(Forms, TiledAttentionAgreesOnTheEmulator) {
  // 37 tokens leave three rows of the last line unused.
  const Var x = input({1, 37, kWidth});
  const auto heads_of = [&](Var y) { return swap_axes(reshape(project(y, kWidth), {1, 37, 2, -1}), 1, 2); };
  const Var normed = builder_.add(LayerNorm{1e-12}, {x, constant({kWidth}), constant({kWidth})});
  const Var shares = builder_.add(Softmax{}, {matmul(heads_of(normed) * 0.2, swap_axes(heads_of(normed), 2, 3))});
  const Graph graph = builder_.finish({x + reshape(swap_axes(matmul(shares, heads_of(normed)), 1, 2), x.shape())});
  EXPECT_THAT(op_names(compiler::in_form(with_cheap_layouts(graph), {})), testing::Contains("pad"));
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 50);
}

TEST_F(Forms, AFoldedStemAgreesOnTheEmulator) {
  const Var y = builder_.add(Conv{{2, 2}, {3, 3}, {1, 1}}, {input({1, 3, 96, 100}, -0.2), constant({8, 3, 7, 7})});
  const Graph graph = at_16_bits({y});
  EXPECT_EQ(count_after(graph, passes::fold_strides(with_cheap_layouts(graph)), "pad"), 1);
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 60);
}

TEST(NarrowFeatureMap, KeepsItsAccuracyOnTheEmulatorAtAnyScale) {
  const Shape shape = {1, 40, 6, 7};
  Builder builder;
  const Var weights = builder.constant(Random(1).tensor({8, 40, 3, 3}, -0.3, 0.3));
  const Graph graph =
      builder.finish({builder.add(Conv{{1, 1}, {1, 1}, {1, 1}}, {builder.input("x", {DType::F32, shape}), weights})});
  for (const auto& [scheme, reach, least_db] :
       {std::tuple("8a8w", 1.0, 35), {"8a8w", 1e6, 35}, {"8a8w", 1e-4, 35}, {"16a8w", 1.0, 78}}) {
    std::vector<double> values = Random(2).tensor(shape).to_vector<double>();
    // Most of these values then lie between those of fp16.
    for (double& value : values) value *= 1.1 * reach;
    const Tensors sample = {Tensor::of(shape, values).to(DType::F32)};
    const Graph rounded = quantized(graph, sample, {quant::find_scheme(scheme)});
    EXPECT_GT(sqnr_db(run_reference(rounded, sample), emulate(rounded, sample).outputs), least_db)
        << scheme << " " << reach;
  }
}

TEST_F(Forms, APixelShuffleIntoAnRgbImageIsReordered) {
  const auto upscaled = [&](int64_t colours, int64_t block) {
    const int64_t channels = colours * block * block;
    const Var y = builder_.add(Conv{{1, 1}, {0, 0}, {1, 1}},
                               {input({1, 4, 16, 17}), constant({channels, 4, 1, 1}), constant({channels})});
    return builder_.add(DepthToSpace{block}, {y});
  };
  const Graph graph = at_16_bits({upscaled(3, 2), upscaled(3, 3), upscaled(8, 2)});
  EXPECT_EQ(count_after(graph, passes::reorder_pixel_shuffles(with_cheap_layouts(graph)), "depth_to_space"), 1);
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 60);
}

TEST_F(Forms, ASkipConnectionTakesTheEncodingOfItsCatUnlessItIsMuchSmaller) {
  const auto joined_with_skip = [&](double factor) {
    const Conv pointwise = {{1, 1}, {0, 0}, {1, 1}};
    const Var skip = clamp(builder_.add(pointwise, {input({1, 4, 9, 9}), constant({8, 4, 1, 1})}), 0, kInfinity);
    const Var other = builder_.add(pointwise, {skip, constant({8, 8, 1, 1}) * factor});
    return builder_.add(pointwise, {concat({other, skip}, 1), constant({4, 16, 1, 1})});
  };
  const Graph graph = at_16_bits({joined_with_skip(1), joined_with_skip(50)});
  const auto converts = [&](const Node& node) {
    return node.as<Requantize>() != nullptr && graph.type(node.inputs[0]).encoding &&
           graph.type(node.outputs[0]).encoding;
  };
  EXPECT_EQ(std::ranges::count_if(graph.nodes, converts), 1);
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 60);
}

TEST_F(Forms, TheMovesBeforeAShiftedWindowAreOneGather) {
  Var image = -input({1, 6, 6, 256});
  for (const int64_t axis : {1, 2}) image = concat({narrow(image, axis, 1, 5), narrow(image, axis, 0, 1)}, axis);
  const Var windows = reshape(swap_axes(reshape(image, {2, 3, 2, -1}), 1, 2), {4, 9, 256});
  const Var mixed_channels = reshape(swap_axes(reshape(-input({1, 4, 256}), {4, 2, 128}), 0, 1), {1, 4, 256});
  const Graph graph = at_16_bits({-windows, -mixed_channels, transformer_block(1)});
  const Graph gathered = passes::gather_rows(graph);
  EXPECT_EQ(count_after(graph, gathered, "gather"), 1);
  EXPECT_EQ(count_after(graph, gathered, "concat"), 0);
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 50);
}

struct AttentionShape {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t head_size;
  int64_t softmaxes_after;
};

class FormsOfAttention : public Forms, public testing::WithParamInterface<AttentionShape> {};

TEST_P(FormsOfAttention, RegroupedHeadsAgreeOnTheEmulator) {
  const AttentionShape shape = GetParam();
  const auto heads_of = [&](Var x) {
    return swap_axes(reshape(project(x, shape.heads * shape.head_size), {shape.batch, x.size(1), shape.heads, -1}), 1,
                     2);
  };
  const Var memory = input({shape.batch, shape.keys, kWidth});
  Var scores = matmul(heads_of(input({shape.batch, shape.queries, kWidth})) * 0.2, swap_axes(heads_of(memory), 2, 3));
  // As in Swin, a bias for each head comes before a mask for each window, which is added in another shape.
  const Var biased =
      reshape(scores + constant({1, shape.heads, shape.queries, shape.keys}), {shape.batch, shape.heads, -1});
  scores = reshape(biased + constant({shape.batch, 1, biased.size(2)}) * 9, scores.shape());
  scores = scores + input({shape.batch, 1, shape.queries, shape.keys});
  const Var mixed =
      matmul(builder_.add(Softmax{}, {scores + input({shape.batch, 1, 1, shape.keys})}), heads_of(memory));
  const Graph graph = at_16_bits({-merge_axes(swap_axes(mixed, 1, 2), 2, 4)});
  EXPECT_EQ(count_after(graph, passes::regroup_heads(graph), "softmax"), shape.softmaxes_after);
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 45);
}

INSTANTIATE_TEST_SUITE_P(Shapes, FormsOfAttention,
                         testing::Values(AttentionShape{2, 3, 35, 20, 32, 2}, AttentionShape{16, 3, 33, 33, 32, 2},
                                         AttentionShape{1, 4, 40, 40, 32, 1}, AttentionShape{1, 4, 35, 35, 16, 1}));

TEST_F(Forms, AnUpsamplingByMatmulsAgreesOnTheEmulator) {
  const auto upsampled = [&](const Shape& shape, const Shape& size, bool align_corners = false) {
    const Var y = builder_.add(Conv{{1, 1}, {0, 0}, {1, 1}}, {input(shape), constant({5, shape[1], 1, 1})});
    return builder_.add(Resize{Resize::Mode::Linear, size, align_corners}, {y});
  };
  // 8 bits do not hold the blends of the last two exactly.
  const Graph graph = at_16_bits({upsampled({1, 4, 7, 5}, {112, 20}), upsampled({2, 4, 9, 33}, {18, 66}),
                                  upsampled({1, 4, 6, 6}, {18, 18}), upsampled({1, 4, 6, 6}, {24, 24}, true)});
  EXPECT_EQ(count_after(graph, passes::resize_by_matmuls(with_cheap_layouts(graph)), "resize"), 2);
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 60);
}

TEST_F(Forms, AConvolutionAfterAnAveragePoolAgreesOnTheEmulator) {
  const Var pooled = builder_.add(Pool{Pool::Kind::Average, {2, 2}, {2, 2}, {0, 0}}, {input({1, 8, 16, 16})});
  const Graph graph = at_16_bits({builder_.add(Conv{{1, 1}, {1, 1}, {1, 1}}, {pooled, constant({16, 8, 3, 3})})});
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 60);
}

TEST_F(Forms, SiluAfterAConvolutionKeepsTheAccuracyOfFp16) {
  const Var y = builder_.add(Conv{{1, 1}, {0, 0}, {1, 1}}, {input({1, 32, 16, 16}), constant({64, 32, 1, 1})});
  const Var silu = y * apply(kSigmoid, y);
  const Graph graph = builder_.finish({input({1, 64, 1, 1}) * silu});
  EXPECT_GT(sqnr_db(run_reference(graph, sample_), emulate(graph, sample_).outputs), 62);
}

class FormsByBatch : public Forms, public testing::WithParamInterface<int64_t> {};

TEST_P(FormsByBatch, AllAgreeOnTheEmulator) {
  const Graph graph = at_16_bits({transformer_block(GetParam())});
  const Tensors expected = run_reference(graph, sample_);
  const qnn::Chip chip = qnn::find_chip("SM8750");
  compiler::Toolchain toolchain({}, chip, {});
  std::vector<compiler::Candidate> candidates;
  for (const compiler::Form& form : compiler::forms_to_try())
    candidates.push_back(partitioned(form, place(graph, chip, emit::kExecuTorch, toolchain, form)));
  compile_candidates(toolchain, candidates, "forward");

  std::vector<Bytes> inputs;
  for (const Tensor& tensor : sample_) inputs.push_back(tensor.bytes());
  for (const compiler::Candidate& candidate : candidates) {
    SCOPED_TRACE(candidate.form.name);
    ASSERT_EQ(candidate.segments.size(), 1);
    EXPECT_EQ(describe(candidate.placement->in_fp16), "");
    const Bytes found = qnn::load_on_emulator({}, chip, candidate.binaries.at(0).binary)->execute("forward", inputs)[0];
    EXPECT_GT(sqnr_db(expected, {Tensor(DType::F32, expected[0].shape(), found)}), 45);
  }
}

INSTANTIATE_TEST_SUITE_P(Of, FormsByBatch, testing::Values(1, 2));

TEST(Tuning, KeepsTheFastestOrElseWhatMovesClearlyLess) {
  const auto kept = [](const std::vector<std::optional<qnn::Costs>>& costs) {
    std::vector<compiler::Candidate> candidates(costs.size());
    for (size_t i = 0; i < costs.size(); ++i) {
      if (costs[i]) candidates[i].binaries = {{.costs = {*costs[i]}}};
    }
    return &cheapest(candidates) - candidates.data();
  };
  EXPECT_EQ(kept({{{100, 0, 50}}, std::nullopt, {{900, 0, 49}}, {{10, 0, 51}}}), 2);
  EXPECT_EQ(kept({{{100, 0}}, {{99, 0}}}), 0);
  EXPECT_EQ(kept({{{60, 40}}, {{90, 0}}}), 1);
}

}  // namespace
}  // namespace hexcast::test
