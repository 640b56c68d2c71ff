// The search, on a model whose layers add known amounts of noise.

#include "hexcast/search/search.h"

#include <gtest/gtest.h>

#include <numeric>

#include "hexcast/ir/builder.h"
#include "hexcast/search/time_limit.h"

namespace hexcast::test::known_noise {
namespace {

using namespace search;

constexpr size_t kLayers = 40;

/// Layer i adds a noise of 2^-i until it has the finer scheme, so each of the first steps gains 3 dB.
class HalvingSpace : public Space {
 public:
  explicit HalvingSpace(std::string_view finer = "16a16w") : finer_(quant::find_scheme(finer)) {
    ir::Builder builder;
    ir::Var x = builder.input("x", {DType::F32, {4}});
    for (size_t i = 0; i < kLayers; ++i) x = x * x;
    graph_ = std::move(builder).finish({x});
  }

  const ir::Graph& graph() const override { return graph_; }

  /// The graph's noise is in the name of its input.
  ir::Graph quantize(const quant::Choices& choices) const override {
    double noise = 0x1p-60;
    for (size_t i = 0; i < kLayers; ++i) noise += is_exact(choices[i].scheme) ? 0 : noise_of(i);
    ir::Graph quantized = graph_;
    quantized.values[0].name = std::to_string(-10 * std::log10(noise));
    return quantized;
  }

  Steps steps_to_16a8w(const ir::Graph& /*quantized*/, const quant::Samples& /*samples*/) const override { return {}; }

  Steps steps_beyond_16a8w(const ir::Graph& /*quantized*/, const quant::Samples& /*samples*/) const override {
    Steps steps;
    for (size_t i = 0; i < kLayers; ++i) steps.push_back({{i}, &finer_, noise_of(i), 1});
    return steps;
  }

  std::optional<Step> step_to_fp16() const override {
    Step step = {std::vector<size_t>(kLayers), &quant::find_scheme("fp16")};
    std::iota(step.nodes.begin(), step.nodes.end(), 0);
    return step;
  }

 private:
  bool is_exact(const quant::Scheme& scheme) const { return scheme.name == finer_.name || !scheme.activations; }
  static double noise_of(size_t layer) { return std::exp2(-static_cast<double>(layer)); }

  const quant::Scheme& finer_;
  ir::Graph graph_;
};

TEST(Search, TakesTheFewestStepsAndStartsAHigherTargetFromWhatItHasMeasured) {
  size_t most_steps = 0;
  const Measure measure = [&](const ir::Graph& quantized, const Target& /*target*/) {
    const double sqnr_db = std::stod(quantized.values[0].name);
    most_steps = std::max(most_steps, static_cast<size_t>(std::lround(sqnr_db / 3.01 + 1)));
    return Judgement{.margin_db = sqnr_db - 29, .sqnr_db = sqnr_db};
  };
  const HalvingSpace space;
  quant::Recipe recipe;
  recipe.options.scheme = quant::find_scheme("8a8w");
  Search search(space, recipe, {.measure = measure, .confirm = measure});

  EXPECT_EQ(search.run({}).steps.size(), 11);
  most_steps = 0;
  EXPECT_EQ(search.run({.spare_db = 6}).steps.size(), 13);
  EXPECT_LT(most_steps, 15);
}

TEST(RecentRuns, KnowsOnlyAGraphThatComputesTheSame) {
  struct Variant {
    std::string name = "x";
    float weight = 2;
    double reach = 4;
    bool swaps_inputs = false;
    const ir::BinaryFunction* function = &ir::kSub;
  };
  const auto graph_of = [](const Variant& variant) {
    ir::Builder builder;
    ir::Var x = builder.input(variant.name, {DType::F32, {4}});
    ir::Var y = builder.input("y", {DType::F32, {4}});
    if (variant.swaps_inputs) std::swap(x, y);
    const ir::Var result = apply(*variant.function, x * variant.weight, y);
    return std::move(builder).finish({requantize(result, ir::fit_range({0, variant.reach}, ir::kUnsigned8))});
  };
  for (const Variant& other :
       {Variant{.weight = 3}, Variant{.reach = 5}, Variant{.swaps_inputs = true}, Variant{.function = &ir::kAdd}}) {
    RecentRuns runs;
    runs.outputs_of(graph_of({}), 1)->emplace(0, Tensors());
    EXPECT_TRUE(runs.outputs_of(graph_of(other), 1)->empty());
    EXPECT_TRUE(runs.outputs_of(graph_of({.name = "renamed"}), 1)->contains(0));
  }
}

TEST(Search, OffersFp16IfItMayBeFasterOrTheMixHasSome) {
  const Measure measure = [](const ir::Graph& quantized, const Target& /*target*/) {
    return Judgement{.margin_db = std::stod(quantized.values[0].name) - 29};
  };
  quant::Recipe recipe;
  recipe.options.scheme = quant::find_scheme("8a8w");
  for (const std::string_view finer : {"fp16", "16a16w"}) {
    const HalvingSpace space(finer);
    Search search(space, recipe, {.measure = measure, .confirm = measure, .time = [](const ir::Graph&) { return 2; }});
    const Outcome found = search.run({});
    EXPECT_TRUE(search.rival_in_fp16(found, 3, {}).has_value());
    EXPECT_EQ(search.rival_in_fp16(found, 1, {}).has_value(), finer == "fp16");
  }
}

TEST(TimeLimit, ANearMissDoesNotRuleOutAFinerMixThatIsFaster) {
  const std::map<double, double> compiled_times = {{1, 1}, {2, 2.1}, {2.05, 1.9}, {4, 4}};
  std::vector<Mix> mixes;
  for (const auto& [rough, compiled] : compiled_times) mixes.push_back({nullptr, {}, rough});
  std::vector<double> tried;
  find_finest_that_fits(mixes, 2,
                        [&](const Mix& mix) { return compiled_times.at(tried.emplace_back(mix.milliseconds)); });
  EXPECT_EQ(tried, (std::vector<double>{2, 1, 2.05}));
}

}  // namespace
}  // namespace hexcast::test::known_noise
