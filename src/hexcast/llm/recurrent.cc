#include "hexcast/llm/recurrent.h"

#include <array>
#include <cmath>

#include "hexcast/llm/delta_rule.h"

namespace hexcast::llm {
namespace {

using namespace ir;

Var silu(Var x) { return x * apply(kSigmoid, x); }

/// In fp16, log(1 + exp(x)) would be 0 for the slow heads, whose memory then never fades.
Var softplus(Var x) {
  // This polynomial is log(1 + u) / u from 0 to 1, with a relative error below 1e-5.
  constexpr std::array kCoefficients = {-0.023869051, 0.10122202, -0.21004845, 0.32520658, -0.49936135, 0.9999916};
  const Var u = apply(kExp, -apply(kAbs, x));
  Var logarithm = u * kCoefficients[0];
  for (const double coefficient : std::span(kCoefficients).subspan(1)) logarithm = (logarithm + coefficient) * u;
  return clamp(x, 0, kInfinity) + logarithm;
}

/// Takes and returns [streams, tokens, channels].
Var causal_convolution(Layers& layers, Var x, StateVars* state) {
  const int64_t past = layers.config().convolution_taps - 1;
  const int64_t channels = x.size(2);
  Builder& builder = layers.builder();
  layers.enter(layers.config().module_of(Role::Convolution), "conv1d.default");
  const Var padded = state != nullptr ? concat({state->tensors[0], x}, 1) : pad(x, {{0, past, 0}, {0, 0, 0}});
  if (state != nullptr) {
    const Var offsets = builder.constant(Tensor::of({past}, sequence(1, past + 1)).to(DType::I32));
    state->tensors[0] = gather(padded, 1, state->last_kept + offsets);
  }

  Vars inputs = {transpose(unsqueeze(padded, 1), {0, 3, 1, 2}),
                 layers.weight(Role::Convolution, {channels, 1, 1, past + 1})};
  if (const std::optional<Value> bias = layers.find(Role::Convolution, true))
    inputs.push_back(builder.add_value(*bias));
  const Conv depthwise = {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}, .groups = channels};
  return reshape(transpose(layers.named(builder.add(depthwise, inputs), "convolved"), {0, 2, 3, 1}), x.shape());
}

Var short_convolution(Layers& layers, Var x, int64_t streams, StateVars* state) {
  const int64_t width = layers.config().width;
  const Var projected = reshape(layers.project(Role::MixerInput, x), {streams, -1, 3 * width});
  layers.place(Unit::Fp16);
  layers.enter("conv", "mul.Tensor");
  const auto third = [&](int64_t index) { return narrow(projected, 2, index * width, width); };
  const Var convolved = causal_convolution(layers, third(0) * third(2), state);
  layers.enter("conv", "mul.Tensor");
  return convolved * third(1);
}

/// Returns the logarithm of each head's decay, as [1, tokens, heads].
Var log_decays(Layers& layers, Var x) {
  const Shape each_head = {1, 1, layers.config().delta_net.value_heads};
  const Var projected = layers.project(Role::MixerDecay, x);
  layers.enter("linear_attn", "softplus.default");
  const Var steps = softplus(layers.named(projected + layers.weight(Role::DecayBias, each_head), "decay_input"));
  // Nothing is left after such a decay, and sums of larger ones could exceed fp16.
  constexpr double kStrongest = -30;
  return clamp(layers.named(steps * layers.weight(Role::DecayRates, each_head), "log_decay"), kStrongest, 0);
}

Var gated_delta_net(Layers& layers, Var x, int64_t streams, StateVars* state) {
  const Config::DeltaNet& net = layers.config().delta_net;
  const int64_t length = layers.tokens() / streams;
  const Var projected = reshape(layers.project(Role::MixerInput, x), {streams, length, -1});
  const Var gate = layers.project(Role::MixerGate, x);
  layers.place(Unit::Fp16);
  const Var strengths = apply(kSigmoid, layers.project(Role::MixerStrength, x));
  const Var decays = log_decays(layers, x);
  const Var convolved = silu(causal_convolution(layers, projected, state));

  layers.enter("linear_attn", "matmul.default");
  const auto by_head = [&](Var each) {
    return merge_axes(swap_axes(reshape(each, {streams, length, net.value_heads, -1}), 1, 2), 0, 2);
  };
  const int64_t key_width = net.key_heads * net.key_size;
  const auto unit_vectors = [&](int64_t first) {
    constexpr double kEpsilon = 1e-6;
    const auto size = static_cast<double>(net.key_size);
    const Var rows = reshape(narrow(convolved, 2, first, key_width), {-1, net.key_size});
    const Var normed = layers.plain_norm(rows, kEpsilon / size, 1 / std::sqrt(size));
    return by_head(tile(normed, {1, net.value_heads / net.key_heads}));
  };
  const DeltaInputs inputs = {.queries = unit_vectors(0),
                              .keys = unit_vectors(key_width),
                              .values = by_head(narrow(convolved, 2, 2 * key_width, net.value_heads * net.value_size)),
                              .strengths = by_head(strengths),
                              .log_decays = by_head(decays)};
  const Var recalled = state != nullptr ? delta_rule(inputs, state->tensors[1], state->last_kept) : delta_rule(inputs);

  const Var rows = swap_axes(reshape(recalled, {streams, net.value_heads, length, -1}), 1, 2);
  const Var normed = layers.norm(Role::MixerNorm, reshape(rows, {-1, net.value_size}));
  return reshape(normed, gate.shape()) * silu(gate);
}

}  // namespace

std::vector<Shape> state_shapes(const Config& config, int64_t streams) {
  const int64_t channels = config.shape_of({Role::Convolution})[0];
  std::vector<Shape> shapes = {{streams, config.convolution_taps - 1, channels}};
  if (const Config::DeltaNet& net = config.delta_net; config.has_delta_nets())
    shapes.push_back({streams * net.value_heads, net.key_size, net.value_size});
  return shapes;
}

Var mix_recurrently(Layers& layers, Var x, StateVars* state) {
  const int64_t streams = state != nullptr ? state->tensors[0].size(0) : 1;
  const auto mix = layers.config().has_delta_nets() ? gated_delta_net : short_convolution;
  const Var mixed = reshape(mix(layers, x, streams, state), {1, layers.tokens(), -1});
  layers.place(Unit::Any);
  return layers.project(Role::MixerOutput, mixed);
}

}  // namespace hexcast::llm
