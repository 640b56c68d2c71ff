#include "hexcast/pipeline/block_gradients.h"

#include "support.h"

namespace hexcast::test {
namespace {

using namespace ir;

TEST(BlockGradients, ABlockAmendsEachPickedSampleByItsOwnNumber) {
  Builder builder;
  Random random(1);
  Var x = builder.input("x", {DType::F32, {4, 8}});
  for (int layer = 0; layer < 3; ++layer) x = linear(x, builder.constant(random.tensor({8, 8})), {});
  pipeline::BlockModel model = pipeline::split_into_blocks(std::move(builder).finish({x}), 3);
  std::vector<size_t> read;
  std::vector<size_t> amended;
  model.blocks[0].amend = [&](size_t sample, Tensors&) { amended.push_back(sample); };
  const auto read_sample = [&](size_t sample) {
    read.push_back(sample);
    return Tensors{random.tensor({4, 8})};
  };
  EXPECT_EQ(estimate_noises(model, {8, read_sample}, 2, std::identity()).size(), 1);
  EXPECT_EQ(amended, (std::vector{read.front(), read.back()}));
  EXPECT_GT(amended.back(), 1);
}

}  // namespace
}  // namespace hexcast::test
