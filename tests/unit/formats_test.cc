// Seeded round trips through the files that we both write and read.

#include "emulate.h"
#include "hexcast/aten/export.h"
#include "hexcast/base/json.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/ir/reference.h"
#include "random_graphs.h"
#include "support.h"

namespace hexcast::test {
namespace {

/// Through a file, a graph must come back just as it does through memory.
void expect_the_file_to_change_nothing(const ir::Graph& graph, const Tensors& sample) {
  const TemporaryFolder folder;
  torch::Program program = aten::export_program(aten::plain_model(graph));
  formats::write_pt2(folder.path() / "model.pt2", program);
  const ir::Graph expected = aten::import_program(program).graph;
  const ir::Graph found = aten::import_program(formats::read_pt2(folder.path() / "model.pt2")).graph;
  EXPECT_EQ(to_string(found), to_string(expected));
  EXPECT_EQ(sqnr_db(ir::run_reference(expected, sample), ir::run_reference(found, sample)), ir::kInfinity);
}

TEST(RoundTrip, RandomGraphsInFloatsAndQuantized) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph drawn = draw_graph(seed);
    expect_the_file_to_change_nothing(drawn.graph, drawn.sample);
    expect_the_file_to_change_nothing(quantized(drawn.graph, drawn.sample, {quant::find_scheme("8a8w")}), drawn.sample);
  }
}

TEST(RoundTrip, AGraphThatIsWrittenInManyParts) {
  Random random(1);
  ir::Builder builder;
  ir::Var x = builder.input("x", {DType::F32, {3}});
  for (int i = 0; i < 600; ++i) x = x + builder.constant(random.tensor({3}));
  expect_the_file_to_change_nothing(builder.finish({x}), {random.tensor({3})});
}

TEST(RoundTrip, TensorsOfEachType) {
  const TemporaryFolder folder;
  Random random(1);
  for (const auto& [code, dtype] : formats::kPt2DTypes) {
    for (int64_t rank = 0; rank < 6; ++rank) {
      Shape shape(rank);
      for (int64_t& size : shape) size = random.between(1, 5);
      const Tensor written = random.tensor(shape, 0, 100, dtype);
      formats::write_torch_tensor(folder.path() / "tensor.pt", written);
      const Tensor found = formats::read_torch_tensor(map_file(folder.path() / "tensor.pt"));
      EXPECT_EQ(describe(found.dtype(), found.shape()), describe(dtype, shape));
      EXPECT_EQ(found.bytes().text(), written.bytes().text());
    }
  }
}

TEST(Outline, GivesEachValueWholeAndIgnoresBracketsInStrings) {
  constexpr std::string_view kText = R"({"a]": [{"b": "}\"[", "c": [[]]}, 7, [1], "{", null, {}]})";
  const JsonOutline outline(kText, 3);
  nlohmann::json items;
  for (const nlohmann::json& item : outline.root().at("a]")) items.push_back(outline.whole(item));
  EXPECT_EQ(items, nlohmann::json::parse(kText).at("a]"));
}

TEST(Outline, RefusesWhatIsNoJson) {
  for (const char* text : {"[[1", "[[1]", "]]][[[[[]]", "[[1]]]"})
    EXPECT_THROW(JsonOutline(text, 2), nlohmann::json::exception) << text;
  const JsonOutline outline("[[1}]", 2);
  EXPECT_THROW(outline.whole(outline.root().at(0)), nlohmann::json::exception);
}

}  // namespace
}  // namespace hexcast::test
