#include "hexcast/llm/mlp.h"

namespace hexcast::llm {
namespace {

using namespace ir;

/// Both are [tokens, chosen experts].
struct Routing {
  Var weights;
  Var experts;
};

/// The router is in fp16, as its rounding can choose another expert.
Routing route(Layers& layers, Var x) {
  const Config::Experts& experts = layers.config().experts;
  Builder& builder = layers.builder();
  layers.place(Unit::Fp16);
  const Var scores = reshape(layers.project(Role::Router, x), {layers.tokens(), -1});
  const TopK best = {experts.chosen, true};
  if (experts.has_normalized_weights) {
    const Vars chosen = builder.add_node(best, {scores});
    return {builder.add(Softmax{}, {chosen[0]}), chosen[1]};
  }
  const Vars chosen = builder.add_node(best, {builder.add(Softmax{}, {scores})});
  return {chosen[0], chosen[1]};
}

Var gated_channels(Layers& layers, Var x) {
  const Var gate = layers.project(Role::Gate, x);
  const Var up = layers.project(Role::Up, x);
  const Var opened = layers.activated(gate);
  layers.enter("mlp", "mul.Tensor");
  return layers.named(opened * up, "gated");
}

Var all_experts(Layers& layers, Var x, const Routing& routing) {
  const Shape shape = {layers.tokens(), layers.config().experts.count};
  const Var zeros = full(layers.builder(), DType::F32, shape, 0);
  const Var weights = layers.builder().add(ScatterElements{1}, {zeros, routing.experts, routing.weights});
  layers.place(Unit::Any);
  const Var channels = reshape(gated_channels(layers, x), joined(shape, {-1}));
  const Var routed = layers.named(channels * unsqueeze(weights, 2), "routed");
  return layers.project(Role::Down, reshape(routed, {1, layers.tokens(), -1}));
}

/// The NPU gathers only from a table with one scale, so the scales of a layer's channels apply after its matmul.
class ChosenExperts {
 public:
  ChosenExperts(Layers& layers, Var experts)
      : layers_(layers), builder_(layers.builder()), experts_(reshape(experts, {-1})) {}

  /// Returns [1, the chosen experts' channels].
  Var project_into(Role role, Var x) const {
    layers_.enter(layers_.config().module_of(role), "linear.default");
    const Value weights = layers_.find(role).value();
    const auto chosen = [&](const Tensor& channels) {
      return reshape(gather(builder_.constant(channels.reshaped(by_expert(channels))), 0, experts_), {1, -1});
    };
    const Var result = builder_.add(MatMul{true}, {x, chosen_rows(*weights.data)}) * chosen(scales_of(weights));
    const std::optional<Value> bias = layers_.find(role, true);
    return bias ? result + chosen(bias->reals()) : result;
  }

  Var project_out(Var channels) const {
    layers_.enter(layers_.config().module_of(Role::Down), "linear.default");
    const Value weights = layers_.find(Role::Down).value();
    const Var result =
        matmul(channels, chosen_rows(weights.data->transposed({1, 0}))) * builder_.constant(scales_of(weights));
    const std::optional<Value> bias = layers_.find(Role::Down, true);
    return bias ? result + builder_.constant(bias->reals()) : result;
  }

 private:
  static constexpr int32_t kMiddle = 128;

  Shape by_expert(const Tensor& all) const {
    const int64_t count = layers_.config().experts.count;
    return joined({count, all.shape()[0] / count}, sub_list(all.shape(), 1, all.rank()));
  }

  /// Returns the chosen experts' rows of the integers, as fractions of 1.
  Var chosen_rows(const Tensor& levels) const {
    Tensor table(DType::U8, by_expert(levels));
    std::ranges::transform(levels.values<int8_t>(), table.mutable_values<uint8_t>().begin(),
                           [](int8_t level) { return static_cast<uint8_t>(level + kMiddle); });
    const Encoding fractions = {kUnsigned8, {1.0F / kMiddle}, {kMiddle}};
    const Var rows = gather(builder_.add_value({"", {DType::F32, table.shape(), fractions}, table}), 0, experts_);
    return merge_axes(requantize(rows, std::nullopt), 0, 2);
  }

  static Tensor scales_of(const Value& weights) {
    const std::vector<float>& own = weights.type.encoding->scales;
    std::vector<float> scales(weights.type.shape[0]);
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = kMiddle * own[i % own.size()];
    return Tensor::of({std::ssize(scales)}, scales);
  }

  Layers& layers_;
  Builder& builder_;
  Var experts_;
};

Var chosen_experts(Layers& layers, Var x, const Routing& routing) {
  const ChosenExperts chosen(layers, routing.experts);
  const Var row = reshape(x, {1, -1});
  const Var gate = chosen.project_into(Role::Gate, row);
  const Var up = chosen.project_into(Role::Up, row);
  const Var channels = reshape(layers.activated(gate) * up, {layers.config().experts.chosen, -1});
  const Var result = chosen.project_out(reshape(channels * swap_axes(routing.weights, 0, 1), {1, -1}));
  layers.place(Unit::Any);
  return reshape(result, x.shape());
}

bool has_byte_weights(const Layers& layers) {
  return std::ranges::all_of(std::array{Role::Gate, Role::Up, Role::Down}, [&](Role role) {
    const std::optional<Encoding> encoding = layers.find(role)->type.encoding;
    return encoding && encoding->grid.storage == DType::I8;
  });
}

}  // namespace

Var mlp(Layers& layers, Var x) {
  if (layers.block().has_experts) {
    const Routing routing = route(layers, x);
    const bool reads_chosen = layers.tokens() == 1 && has_byte_weights(layers);
    return reads_chosen ? chosen_experts(layers, x, routing) : all_experts(layers, x, routing);
  }
  if (!layers.config().has_gate) return layers.project(Role::Down, layers.activated(layers.project(Role::Up, x)));
  return layers.project(Role::Down, gated_channels(layers, x));
}

}  // namespace hexcast::llm
