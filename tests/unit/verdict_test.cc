// The verdict on a model that a pass has changed, and on one with a fault of the NPU whose workaround is left out.

#include <set>

#include "hexcast/analysis/errors.h"
#include "hexcast/api/checks.h"
#include "hexcast/aten/plain_model.h"
#include "hexcast/ir/reference.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/llm/evaluations/evaluations.h"
#include "hexcast/pipeline/checker.h"
#include "hexcast/pipeline/derived_inputs.h"
#include "planted.h"
#include "support.h"

namespace hexcast::test {
namespace {

/// It takes `a / b` for `b / a`.
ir::Graph swap_quotients(const ir::Graph& graph) {
  return rewrite(graph, [](const ir::Node& node, const ir::Vars& inputs) -> ir::Replacement {
    return node.applies(ir::kDiv) ? inputs[1] / inputs[0] : ir::Replacement();
  });
}

std::vector<std::string> problems_with(const std::vector<passes::Pass>& passes) {
  ir::Builder builder;
  const ir::Var x = builder.input("x", {DType::F32, {2, 64}});
  const ir::Graph graph = builder.finish({x * apply(ir::kRsqrt, 0.5 / reduce(ir::Reduce::Kind::Mean, x * x, {-1}))});
  const pipeline::Model model = pipeline::rewrite_model(aten::plain_model(graph), passes);
  const auto draw = [](size_t sample) { return Tensors{Random(sample).tensor({2, 64}, -4, 4)}; };
  const pipeline::Checker checker(model, {{4, draw}, [](size_t) { return "a sample"; }, {}, {0, 1, 2, 3}}, {});
  return checker.check("fp16", checker.run_on_host(model.rewritten.graph), nullptr).report.verdict->problems;
}

TEST(Audit, NamesThePassThatChangesTheOutputs) {
  std::vector<passes::Pass> passes = pipeline::usual_passes();
  EXPECT_THAT(problems_with(passes), testing::IsEmpty());
  passes.insert(passes.begin() + 3, {"swap_quotients", swap_quotients});
  EXPECT_THAT(problems_with(passes),
              testing::Contains(testing::HasSubstr("a bug in hexcast: its pass swap_quotients")));
}

/// Its hidden tensor saturates on any input, so that no derived input tells what the NPU should give.
ir::Graph always_saturating() {
  ir::Builder builder;
  const auto encoded = [&](ir::Var x, double reach) {
    builder.set_encoding(x, ir::fit_range({-reach, reach}, ir::kUnsigned16));
    return x;
  };
  const ir::Var x = requantize(builder.input("x", {DType::F32, {1, 64}}), ir::fit_range({-8, 8}, ir::kUnsigned16));
  const ir::Var clipped = encoded(x + x, 0.01);
  return builder.finish({encoded(apply(ir::kTanh, clipped), 1)});
}

TEST(CheckWithoutSamples, SaturationExcusesNoWrongOutput) {
  const pipeline::Model model = pipeline::rewrite_model(aten::plain_model(always_saturating()));
  const auto passes_with_factor = [&](float factor) {
    const auto run = [&](const pte::Program& program, const quant::Samples& samples) {
      std::vector<Tensors> outputs = api::runner_on({}, nullptr)(program, samples);
      for (Tensor& output : outputs[0]) {
        if (output.dtype() != DType::F32) continue;
        for (float& value : output.mutable_values<float>()) value *= factor;
      }
      return outputs;
    };
    const pipeline::Target target = {{qnn::find_chip("SM8750"), {}, emit::kExecuTorch}, {}, run};
    return compile_and_check(model, {}, target, "emulator").checked.report.verdict->has_passed();
  };
  EXPECT_TRUE(passes_with_factor(1));
  EXPECT_FALSE(passes_with_factor(-1));
}

TEST(CheckWithoutSamples, ADerivedImageDoesNotAverageOutInAGlobalPool) {
  const auto global_pool = [](const std::optional<ir::Encoding>& encoding) {
    ir::Builder builder;
    const ir::Var image = requantize(builder.input("image", {DType::F32, {1, 3, 64, 64}}), encoding);
    const ir::Var means = reduce(ir::Reduce::Kind::Mean, image, {2, 3});
    builder.set_encoding(means, encoding);
    return builder.finish({means});
  };
  const ir::Graph quantized = global_pool(ir::fit_range({-3, 3}, ir::kUnsigned8));
  const Tensors sample = pipeline::derive_inputs(quantized, {}, {})->sample;
  EXPECT_GT(sqnr_db(run_reference(global_pool(std::nullopt), sample), run_reference(quantized, sample)), 25);
  // Equal neighbours would hide an op that reads the wrong pixel.
  const std::vector<float> pixels = sample[0].to_vector<float>();
  EXPECT_GT(std::set(pixels.begin(), pixels.end()).size(), pixels.size() * 9 / 10);
}

/// Returns the SQNR of scores near 1 beside one huge value, where the scores and that value are off by these factors.
double sqnr_beside(float huge, float factor_of_scores, float factor_of_huge) {
  analysis::Errors errors;
  for (size_t sample = 0; sample < 8; ++sample) {
    const float score = 1 + 0.1F * static_cast<float>(sample);
    const std::vector<float> wanted = {score, -score, huge};
    const std::vector<float> found = {factor_of_scores * score, -factor_of_scores * score, factor_of_huge * huge};
    errors.add(sample, true, {Tensor::of({3}, wanted)}, {Tensor::of({3}, found)});
  }
  return errors.figures().at(0).sqnr_db();
}

TEST(Advice, GivesATensorOneScheme) {
  analysis::Layer layer = {.tensor = "conv", .module = "", .op = "conv", .source_line = "", .activation_type = "u8"};
  layer.effect = 10;
  analysis::Layer conversion = layer;
  conversion.tensor = "conv_converted";
  conversion.rule_tensor = "conv";
  conversion.activation_type = "u16";
  analysis::Report report;
  report.layers = {layer, conversion};
  EXPECT_THAT(advice_for(report), testing::ElementsAre(testing::EndsWith(R"("conv", give it scheme = "16a8w".)")));
}

TEST(Errors, AHugeValueAndTheOthersAreEachJudged) {
  for (const float huge : {-10000.F, -10000.3F, -35712.4F}) {
    EXPECT_NEAR(sqnr_beside(huge, 1.1F, 1), 20, 0.01) << huge;
    EXPECT_NEAR(sqnr_beside(huge, 1, 1.1F), 20, 0.01) << huge;
  }
}

TEST(Errors, FewActiveValuesGiveALowerBound) {
  const auto bound_with = [](size_t active_count) {
    analysis::Errors errors;
    for (size_t sample = 0; sample < 32; ++sample) {
      const float value = sample < active_count ? 1 : 0;
      errors.add(sample, sample % 4 == 3, {Tensor::of({1}, std::vector{value})},
                 {Tensor::of({1}, std::vector{1.01F * value})});
    }
    return errors.figures().at(0).bound_db.value_or(ir::kInfinity);
  };
  // Each active value has 40 dB. Of three such values, none is fresh.
  EXPECT_LT(bound_with(3), 30);
  EXPECT_GT(bound_with(32), 35);
}

/// The problems of an answer of 200 tokens. At `changed` of them, the tested model prefers the second token, whose
/// logit in the reference is `gap` below the top one.
std::vector<std::string> problems_of_answer(int changed, float gap, bool is_strict) {
  llm::Predictions predictions;
  const Tensor reference = Tensor::of<float>({1, 2}, {gap, 0});
  const Tensor swapped = Tensor::of<float>({1, 2}, {0, gap});
  for (int i = 0; i < 200; ++i) predictions.add(reference, i < changed ? swapped : reference);
  analysis::Verdict verdict;
  predictions.judge(is_strict, verdict);
  return verdict.problems;
}

TEST(WholeAnswers, FailOnClearlyWrongTokensButNotOnNearTies) {
  using testing::ElementsAre;
  using testing::HasSubstr;
  using testing::IsEmpty;
  EXPECT_THAT(problems_of_answer(4, 2, true), IsEmpty());
  EXPECT_THAT(problems_of_answer(5, 2, true), ElementsAre(HasSubstr("5 of 200 top tokens are clearly wrong")));
  EXPECT_THAT(problems_of_answer(100, 0.5, true), IsEmpty());
  EXPECT_THAT(problems_of_answer(5, 2, false), IsEmpty());
  EXPECT_THAT(problems_of_answer(200, 2, false), ElementsAre(HasSubstr("KL divergence of 1.52")));
}

class PlantedFault : public testing::TestWithParam<passes::Fault> {};

TEST_P(PlantedFault, IsRepairedAndNoOtherLayerIsBlamed) {
  const conformance::Planted planted = conformance::plant(GetParam());
  EXPECT_EQ(planted.outcome, conformance::Planted::Outcome::Repaired) << planted.details;
  EXPECT_FALSE(planted.blames_innocent);
}

// A move, a fused pair, a weight, a failure of the compiler, a function in fp16, and indices.
INSTANTIATE_TEST_SUITE_P(Audit, PlantedFault,
                         testing::Values(passes::Fault::kUniformCatConstant, passes::Fault::kSiluRows,
                                         passes::Fault::kBiasScale, passes::Fault::kLinearBetweenReshapes,
                                         passes::Fault::kExpRange, passes::Fault::kCastToInteger),
                         [](const auto& info) { return std::string(passes::row_of(info.param).name); });

}  // namespace
}  // namespace hexcast::test
