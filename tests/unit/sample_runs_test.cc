#include "hexcast/quant/sample_runs.h"

#include "hexcast/base/progress.h"
#include "support.h"

namespace hexcast::test {
namespace {

/// Returns an engine that gives ten times an index below 20.
engine::Engine engine_of_table() {
  std::vector<float> table(20);
  for (size_t i = 0; i < table.size(); ++i) table[i] = static_cast<float>(5 * i);
  ir::Builder builder;
  const ir::Var index = builder.input("index", {DType::I64, {1}});
  return engine::Engine(
      builder.finish({builder.add(ir::Gather{0}, {builder.constant(Tensor::of({20}, table)), index}) * 2}));
}

Tensors sample_of_index(size_t index) { return {Tensor::full(DType::I64, {1}, static_cast<double>(index))}; }

TEST(SampleRuns, GiveTheOutputsInOrderAndPassOnEachWarning) {
  for (const int threads : {1, 3, 32}) {
    std::vector<std::string> warnings;
    const ContextScope scope(
        {.threads = threads, .on_warning = [&](const std::string& text) { warnings.push_back(text); }});
    const auto read = [](size_t index) {
      warn("a sample is odd");
      return sample_of_index(index);
    };
    quant::SampleRuns runs(engine_of_table(), {20, read});
    for (int i = 0; i < 20; ++i) EXPECT_EQ(runs.next()[0].values<float>()[0], 10 * i);
    EXPECT_EQ(warnings.size(), 20);
  }
}

TEST(SampleRuns, FailAtTheSampleThatIsBad) {
  const ContextScope three_threads({.threads = 3});
  quant::SampleRuns runs(engine_of_table(), {300, sample_of_index});
  for (int i = 0; i < 20; ++i) runs.next();
  EXPECT_THAT([&] { runs.next(); }, fails_with("20"));
}

}  // namespace
}  // namespace hexcast::test
