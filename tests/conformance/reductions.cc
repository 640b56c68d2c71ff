// Reductions, searches, cumulative sums, softmaxes and norms.

#include "case.h"
#include "hexcast/base/error.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

Vars reductions(Draft& draft) {
  const std::map<std::string, Reduce::Kind> kinds = {{"sum", Reduce::Kind::Sum},
                                                     {"mean", Reduce::Kind::Mean},
                                                     {"amax", Reduce::Kind::Max},
                                                     {"amin", Reduce::Kind::Min}};
  const bool is_float = draft.is("dtype", "float32");
  const Var x =
      is_float ? draft.input(draft.shape()) : draft.input(draft.random.tensor(draft.shape(), -9000, 30000, DType::I32));
  const Ints axes =
      draft.is("axis", "all") ? sequence(0, x.rank()) : Ints{resolve_axis(draft.number("axis"), x.rank())};
  if (element_count(permuted(x.shape(), axes)) == 1) fail("would reduce nothing");
  if (draft.is("op", "cumsum")) return {draft.builder.add(CumSum{axes.back()}, {x})};
  return {reduce(kinds.at(draft.text("op")), x, axes)};
}

/// The pooling of a squeeze-and-excite block, on a channels-last image.
Vars image_means(Draft& draft) { return {reduce(Reduce::Kind::Mean, draft.input(draft.shape()), {1, 2})}; }

/// Each line has three clear winners, so that no rounding can change the answer.
Vars searches(Draft& draft) {
  const bool is_top_k = draft.text("op").starts_with("top");
  const bool largest = draft.is("op", "argmax") || draft.is("op", "topk");
  const Shape shape = draft.shape();
  const int64_t axis = resolve_axis(is_top_k ? -1 : draft.number("axis"), std::ssize(shape));
  const AxisView view(shape, axis);
  if (view.size < 3) fail("has no three winners");
  Tensor values = draft.random.tensor(shape);
  for (int64_t line = 0; line < view.outer * view.inner; ++line) {
    const int64_t last = draft.is("place", "last") ? view.size - 1 : draft.random.between(2, view.size - 1);
    for (int64_t rank = 0; rank < 3; ++rank) {
      const int64_t at = (line / view.inner * view.size + last - rank) * view.inner + line % view.inner;
      values.mutable_values<float>()[at] = static_cast<float>((largest ? 1 : -1) * (4 - rank));
    }
  }
  const Var x = draft.input(values);
  return is_top_k ? draft.builder.add_node(TopK{3, largest}, {x})
                  : Vars{draft.builder.add(ArgReduce{largest, axis}, {x})};
}

Vars softmaxes(Draft& draft) {
  const Var x = draft.input(draft.shape());
  if (x.size(-1) == 1) fail("has one score");
  return {draft.builder.add(Softmax{draft.is("op", "log_softmax")}, {x})};
}

Vars norms(Draft& draft) {
  const Var x = draft.input(draft.shape());
  if (x.size(-1) == 1) fail("has one channel");
  const auto constant = [&](double low, double high) {
    return draft.builder.constant(draft.random.tensor({x.size(-1)}, low, high));
  };
  const double epsilon = std::stod(draft.text("epsilon"));
  if (draft.is("op", "rms_norm")) return {draft.builder.add(RmsNorm{epsilon}, {x, constant(0.5, 2)})};
  return {draft.builder.add(LayerNorm{epsilon}, {x, constant(0.5, 2), constant(-1, 1)})};
}

Vars group_norms(Draft& draft) {
  const int64_t groups = draft.number("groups");
  const int64_t channels = groups * draft.number("channels_of_group");
  const Shape shape = joined({draft.number("batch"), channels}, draft.shape("size"));
  if (channels == 1) fail("has one channel");
  if (element_count(shape) > 3'000'000) fail("is too large");
  const Var x = draft.input(shape);
  // The groups differ in magnitude, so that a wrong grouping shows.
  const std::span<float> values = draft.sample.back().mutable_values<float>();
  const int64_t group_size = element_count(shape, 1, 4) / groups;
  if (draft.is("groups_are", "unlike")) {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] *= static_cast<float>(i / group_size * 7 % 11 + 1) / 11;
  }
  const auto constant = [&](double low, double high) {
    return draft.builder.constant(draft.random.tensor({channels}, low, high));
  };
  const GroupNorm op = {groups, std::stod(draft.text("epsilon"))};
  return {draft.builder.add(op, {x, constant(draft.is("gains", "signed") ? -2 : 0.5, 2), constant(-1, 1)})};
}

}  // namespace

std::vector<Family> reduction_families() {
  const Knob shape = {"shape", kShapes};
  const Knob rows = {"shape", std::string(kShapes) + " 16x2 4x17x2x32"};
  return {
      {"reduce",
       {{"op", "sum mean amax amin cumsum"},
        {"dtype", "float32 int32", "fp16"},
        shape,
        {"axis", "-1 0 1 all"},
        values_knob()},
       reductions,
       42},
      {"image_mean",
       {{"shape",
         "1x14x14x32 1x13x15x8 1x17x23x3 2x28x28x33 1x56x56x144 1x112x112x16 1x181x181x4 1x1x300x64 1x300x1x5"},
        values_knob()},
       image_means,
       16},
      {"search",
       {{"op", "argmax argmin topk top_smallest"},
        {"shape", std::string(kShapes) + " 2x70000 1x150000"},
        {"axis", "-1 0 1"},
        {"place", "last anywhere"}},
       searches,
       23},
      {"softmax", {{"op", "softmax log_softmax"}, rows, values_knob()}, softmaxes, 46},
      {"norm", {{"op", "layer_norm rms_norm"}, rows, {"epsilon", "1e-5 1e-12 0.01"}, values_knob()}, norms, 46},
      {"group_norm",
       {{"groups", "4 1 3 8 32 40"},
        {"channels_of_group", "4 1 2 3 10 16 33"},
        {"batch", "1 2"},
        {"size", "8x8 3x5 7x7 14x14 33x31 64x64 1x100 1x3000 65x1 128x128 224x224"},
        {"groups_are", "unlike alike"},
        {"gains", "positive signed"},
        {"epsilon", "1e-5 1e-6 0.01"},
        values_knob()},
       group_norms,
       46},
  };
}

}  // namespace hexcast::conformance
