#include "hexcast/llm/attention.h"

#include <cmath>

#include "hexcast/base/text.h"

namespace hexcast::llm {
namespace {

using namespace ir;

/// Builds a RoPE table. The sines of a head's first half are negated, so that RoPE is x * cos + swapped(x) * sin.
Tensor rope_table(const Rope& rope, int64_t positions, bool holds_sines) {
  const int64_t half = std::ssize(rope.frequencies);
  std::vector<float> table(positions * rope.head_size, holds_sines ? 0 : 1);
  for (int64_t position = 0; position < positions; ++position) {
    for (int64_t i = 0; i < half; ++i) {
      const float angle = static_cast<float>(position) * rope.frequencies[i];
      const float value = rope.amplitude * (holds_sines ? std::sin(angle) : std::cos(angle));
      table[position * rope.head_size + i] = holds_sines ? -value : value;
      table[position * rope.head_size + half + i] = value;
    }
  }
  return Tensor::of({positions, rope.head_size}, table);
}

/// [1, tokens, heads, size]
Var project_heads(Layers& layers, Role role, Var x) {
  return reshape(layers.project(role, x), {1, layers.tokens(), -1, layers.block().head_size});
}

Var with_rope(Layers& layers, const std::string& letter, Var x, const Vars& cos_and_sin) {
  if (cos_and_sin.empty()) return x;
  layers.enter("self_attn", "mul.Tensor");
  const int64_t half = std::ssize(layers.config().ropes[*layers.block().rope].frequencies);
  Vars pieces = {narrow(x, 3, half, half), narrow(x, 3, 0, half)};
  if (2 * half < x.size(3)) pieces.push_back(narrow(x, 3, 2 * half, x.size(3) - 2 * half));
  const Var swapped = layers.named(concat(pieces, 3), letter + "_swapped");
  const Var along = layers.named(x * cos_and_sin[0], letter + "_cos");
  return layers.named(along + layers.named(swapped * cos_and_sin[1], letter + "_sin"), letter + "_turned");
}

}  // namespace

Vars rope_tables(Layers& layers, Var positions) {
  const Config& config = layers.config();
  layers.enter("rotary_emb", "index_select.default");
  Vars result;
  for (size_t i = 0; i < 2 * config.ropes.size(); ++i) {
    const Tensor rows = rope_table(config.ropes[i / 2], config.positions, i % 2 == 1);
    const Var table = layers.builder().constant(rows, format("rope_table_{}", i));
    const Var picked = gather(table, 0, reshape(positions, {layers.tokens()}));
    result.push_back(with_rank(layers.named(picked, format("rope_{}", i)), 4));
  }
  return result;
}

Var queries_of(Layers& layers, Var x, const Vars& cos_and_sin) {
  Var queries = project_heads(layers, Role::Query, x);
  if (layers.config().has_qk_norms) queries = layers.norm(Role::QueryNorm, queries);
  return with_rope(layers, "q", swap_axes(queries, 1, 2), cos_and_sin);
}

KeysAndValues keys_and_values(Layers& layers, Var x, const Vars& cos_and_sin) {
  const Config& config = layers.config();
  const Var projected = project_heads(layers, Role::Key, x);
  Var keys = config.has_qk_norms ? layers.norm(Role::KeyNorm, projected) : projected;
  keys = swap_axes(with_rope(layers, "k", swap_axes(keys, 1, 2), cos_and_sin), 2, 3);

  Var values = layers.block().has_keys_as_values ? projected : project_heads(layers, Role::Value, x);
  if (config.has_value_norm) {
    layers.enter("self_attn.v_norm", "rms_norm.default");
    values = layers.named(layers.plain_norm(values, config.epsilon, 1), "v_norm");
  }
  return {keys, swap_axes(values, 1, 2)};
}

KeysAndValues appended(Layers& layers, const KeysAndValues& cache, const KeysAndValues& fresh) {
  layers.enter("self_attn", "scaled_dot_product_attention.default");
  return {concat({cache.keys, fresh.keys}, 3), concat({cache.values, fresh.values}, 2)};
}

Var attend(Layers& layers, Var x, Var queries, const KeysAndValues& all, Var mask) {
  const Config& config = layers.config();
  Builder& builder = layers.builder();
  layers.enter("self_attn", "scaled_dot_product_attention.default");
  // In grouped-query attention, the query heads that share a KV head form one matrix, so that no key is copied.
  const auto grouped = [&](Var each) { return reshape(each, {1, layers.block().kv_heads, -1, each.size(3)}); };
  const auto apart = [&](Var each) { return reshape(each, {1, config.heads, layers.tokens(), each.size(3)}); };
  Var scores = layers.named(builder.add(MatMul{}, {grouped(queries), all.keys}), "scores");
  if (config.score_cap) scores = layers.named(layers.capped(scores, *config.score_cap), "capped");
  const Var shares = layers.named(builder.add(Softmax{}, {layers.named(apart(scores) + mask, "masked")}), "shares");
  const Var mixed = layers.named(builder.add(MatMul{}, {grouped(shares), all.values}), "mixed");
  Var result = reshape(swap_axes(apart(mixed), 1, 2), {1, layers.tokens(), -1});

  if (config.has_attention_gate) {
    const Var gate = layers.project(Role::AttentionGate, x);
    layers.enter("self_attn", "mul.Tensor");
    result = layers.named(result * layers.named(apply(kSigmoid, gate), "output_shares"), "mixed_gated");
  }
  return layers.project(Role::AttentionOutput, result);
}

}  // namespace hexcast::llm
