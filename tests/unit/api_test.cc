#include "hexcast/api/hexcast.h"
#include "support.h"

namespace hexcast::test {
namespace {

Path example(const std::string& name) { return Path(HEXCAST_EXAMPLES) / "shapes" / name; }

TEST(Library, TheSearchAimsAtTheCallersMetric) {
  const TemporaryFolder folder;
  // For each sample, the float model's first score; the metric is the distance from that.
  std::map<size_t, double> wanted;
  const Metric closeness = [&](size_t sample, const Tensors& outputs) {
    const double score = outputs[0].to_vector<double>()[0];
    return -std::abs(score - wanted.emplace(sample, score).first->second);
  };
  QuantizeOptions options = {.model = example("shapes.pt2"),
                             .input_list = example("calibration.txt"),
                             .output_folder = folder.path(),
                             .eval_list = example("evaluation.txt"),
                             .scoring = {.metric = closeness}};
  const auto search_with = [&](double allowed_drop) {
    options.settings.target.metric_drop = allowed_drop;
    return quantize(options).search.value();
  };

  const SearchResult loose = search_with(100);
  EXPECT_THAT(loose.layers, testing::ElementsAre(testing::Key("8a8w")));
  const SearchResult tight = search_with(loose.drop / 4);
  EXPECT_TRUE(tight.is_met);
  EXPECT_LE(tight.drop, loose.drop / 4);
  EXPECT_GT(tight.layers.size() - tight.layers.count("8a8w"), 0U);
}

}  // namespace
}  // namespace hexcast::test
