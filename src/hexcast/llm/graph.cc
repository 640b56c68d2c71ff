#include "hexcast/llm/graph.h"

#include <cmath>

#include "hexcast/base/text.h"
#include "hexcast/ir/compose.h"

namespace hexcast::llm {
namespace {

using namespace ir;

/// One block's keys [1, heads, size, slots] and values [1, heads, slots, size].
struct KvCache {
  Var keys;
  Var values;
};

/// Builds a RoPE table. The sines of a head's first half are negated, so that RoPE is x * cos + swapped(x) * sin.
Tensor rope_table(const Config& config, const Rope& rope, bool holds_sines) {
  const int64_t half = std::ssize(rope.frequencies);
  std::vector<float> table(config.positions * config.head_size, holds_sines ? 0 : 1);
  for (int64_t position = 0; position < config.positions; ++position) {
    for (int64_t i = 0; i < half; ++i) {
      const float angle = static_cast<float>(position) * rope.frequencies[i];
      const float value = rope.amplitude * (holds_sines ? std::sin(angle) : std::cos(angle));
      table[position * config.head_size + i] = holds_sines ? -value : value;
      table[position * config.head_size + half + i] = value;
    }
  }
  return Tensor::of({config.positions, config.head_size}, table);
}

class DecoderBuilder {
 public:
  DecoderBuilder(const Config& config, const Weights& weights, int64_t tokens)
      : config_(config), weights_(weights), tokens_(tokens) {}

  Builder& builder() { return builder_; }
  Var integers(const std::string& name) { return builder_.input(name, {DType::I32, {1, tokens_}}); }
  Var floats(const std::string& name, const Shape& shape) { return builder_.input(name, {DType::F32, shape}); }
  Var hidden_input() { return floats("hidden", {1, tokens_, config_.width}); }

  Var embed(Var tokens) {
    enter("model.embed_tokens", "embedding.default");
    const Var indices = reshape(tokens, {tokens_});
    const Var rows = named(gather(weight(Role::Embedding), 0, indices), kEmbeddingRows);
    const Var scales = named(gather(weight(Role::EmbeddingScales), 0, indices), "embedding_scales");
    return unsqueeze(named(rows * scales, kEmbedded), 0);
  }

  Var with_learned_positions(Var embedded, Var positions) {
    if (config_.learned_positions == 0) return embedded;
    enter("model.embed_positions", "embedding.default");
    const Var table = builder_.add_value(weights_({Role::Positions}, {config_.positions, config_.width}).value());
    const Var rows = named(gather(table, 0, reshape(positions, {tokens_})), "position_rows");
    return named(embedded + unsqueeze(rows, 0), kPositioned);
  }

  /// Returns each RoPE's cosines and sines, as [1, 1, tokens, head size].
  Vars rope_tables(Var positions) {
    enter("model.rotary_emb", "index_select.default");
    Vars result;
    for (size_t i = 0; i < 2 * config_.ropes.size(); ++i) {
      const Var table =
          builder_.constant(rope_table(config_, config_.ropes[i / 2], i % 2 == 1), format("rope_table_{}", i));
      result.push_back(with_rank(named(gather(table, 0, reshape(positions, {tokens_})), format("rope_{}", i)), 4));
    }
    return result;
  }

  /// Builds one decoder block. On return, `cache` holds only the new tokens' keys and values.
  Var block(size_t layer, Var hidden, Var mask, const Vars& cos_and_sin, std::optional<KvCache>& cache) {
    layer_ = layer;
    Var normed = norm(Role::AttentionNorm, hidden);
    Var branch = attend(normed, mask, cos_and_sin, cache);
    if (config_.has_branch_norms) branch = norm(Role::AttentionBranchNorm, branch);
    enter(module(""), "add.Tensor");
    hidden = part(hidden + branch, "attended");

    if (!config_.has_parallel_branches) normed = norm(Role::MlpNorm, hidden);
    branch = mlp(normed);
    if (config_.has_branch_norms) branch = norm(Role::MlpBranchNorm, branch);
    enter(module(""), "add.Tensor");
    return part(hidden + branch, "output");
  }

  Var head(Var hidden) {
    layer_.reset();
    const Var logits = project(Role::Head, norm(Role::FinalNorm, hidden));
    return config_.logit_cap ? named(capped(named(logits, "uncapped_logits"), *config_.logit_cap), kLogits) : logits;
  }

 private:
  std::string path(const std::string& name) const { return layer_ ? format("layers.{}.{}", *layer_, name) : name; }

  /// Returns the module's path, as transformers names it.
  std::string module(const std::string& name) const {
    if (name == "lm_head") return name;
    return name.empty() ? format("model.layers.{}", *layer_) : "model." + path(name);
  }

  void enter(const std::string& module, std::string_view op) { builder_.set_origin(origin_in_module(module, op)); }

  Var named(Var x, const std::string& name) {
    builder_.set_name(x, name);
    return x;
  }

  Var part(Var x, std::string name) {
    name.erase(0, name.find('.') + 1);
    return named(x, layer_ ? tensor_name(*layer_, name) : name);
  }

  WeightId id_of(Role role, bool is_bias) const { return {role, layer_.value_or(0), is_bias}; }

  Var weight(Role role) {
    return builder_.add_value(weights_(id_of(role, false), config_.shape_of(id_of(role, false))).value());
  }

  Var norm(Role role, Var x) {
    enter(module(config_.module_of(role)), "rms_norm.default");
    return part(builder_.add(RmsNorm{config_.epsilon}, {x, weight(role)}), config_.module_of(role));
  }

  Var project(Role role, Var x) {
    enter(module(config_.module_of(role)), "linear.default");
    Vars inputs = {x, weight(role)};
    if (const auto bias = weights_(id_of(role, true), config_.shape_of(id_of(role, true))))
      inputs.push_back(builder_.add_value(*bias));
    return part(builder_.add(MatMul{true}, inputs), config_.module_of(role));
  }

  /// Finishes a soft cap. The weights have divided x by the cap already.
  Var capped(Var x, double cap) {
    return part(apply(kTanh, x), "tanh") * builder_.constant(Tensor::full(DType::F32, Shape(x.rank(), 1), cap));
  }

  /// [1, heads, tokens, size]
  Var heads_of(Role role, Var x) {
    x = reshape(project(role, x), {1, tokens_, -1, config_.head_size});
    if (config_.has_qk_norms && role != Role::Value) x = norm(role == Role::Query ? Role::QueryNorm : Role::KeyNorm, x);
    return swap_axes(x, 1, 2);
  }

  Var with_rope(const std::string& letter, Var x, const Vars& cos_and_sin) {
    if (cos_and_sin.empty()) return x;
    enter(module("self_attn"), "mul.Tensor");
    const int64_t half = std::ssize(config_.ropes[*config_.blocks[*layer_].rope].frequencies);
    Vars pieces = {narrow(x, 3, half, half), narrow(x, 3, 0, half)};
    if (2 * half < x.size(3)) pieces.push_back(narrow(x, 3, 2 * half, x.size(3) - 2 * half));
    const Var swapped = part(concat(pieces, 3), letter + "_swapped");
    const Var along = part(x * cos_and_sin[0], letter + "_cos");
    return part(along + part(swapped * cos_and_sin[1], letter + "_sin"), letter + "_turned");
  }

  Var attend(Var x, Var mask, const Vars& cos_and_sin, std::optional<KvCache>& cache) {
    const Var queries = with_rope("q", heads_of(Role::Query, x), cos_and_sin);
    const KvCache fresh = {swap_axes(with_rope("k", heads_of(Role::Key, x), cos_and_sin), 2, 3),
                           heads_of(Role::Value, x)};
    enter(module("self_attn"), "scaled_dot_product_attention.default");
    const KvCache all =
        cache ? KvCache{concat({cache->keys, fresh.keys}, 3), concat({cache->values, fresh.values}, 2)} : fresh;
    cache = fresh;

    // In grouped-query attention, the query heads that share a KV head form one matrix, so that no key is copied.
    const auto grouped = [&](Var each) { return reshape(each, {1, config_.kv_heads, -1, each.size(3)}); };
    const auto apart = [&](Var each) { return reshape(each, {1, config_.heads, tokens_, each.size(3)}); };
    Var scores = part(builder_.add(MatMul{}, {grouped(queries), all.keys}), "scores");
    if (config_.score_cap) scores = part(capped(scores, *config_.score_cap), "capped");
    const Var shares = part(builder_.add(Softmax{}, {part(apart(scores) + mask, "masked")}), "shares");
    const Var mixed = part(builder_.add(MatMul{}, {grouped(shares), all.values}), "mixed");
    return project(Role::AttentionOutput, reshape(swap_axes(apart(mixed), 1, 2), {1, tokens_, -1}));
  }

  Var activated(Var x) {
    enter(module("mlp.act_fn"), config_.uses_gelu ? "gelu.default" : "silu.default");
    return part(config_.uses_gelu ? apply(kGeluTanh, x) : x * part(apply(kSigmoid, x), "sigmoid"), "opened");
  }

  Var mlp(Var x) {
    if (!config_.has_gate) return project(Role::Down, activated(project(Role::Up, x)));
    const Var gate = project(Role::Gate, x);
    const Var up = project(Role::Up, x);
    const Var opened = activated(gate);
    enter(module("mlp"), "mul.Tensor");
    return project(Role::Down, part(opened * up, "gated"));
  }

  const Config& config_;
  const Weights& weights_;
  int64_t tokens_;
  Builder builder_;
  std::optional<size_t> layer_;
};

}  // namespace

std::string tensor_name(size_t layer, std::string_view part) { return format("block{}_{}", layer, part); }

Graph whole_graph(const Config& config, const Weights& weights, Extent extent) {
  DecoderBuilder decoder(config, weights, extent.tokens);
  const bool takes_tokens = extent.part != Part::AfterTokenEmbedding;
  const Var first_input =
      takes_tokens ? decoder.integers("tokens") : decoder.floats(kEmbeddingsInput, {1, extent.tokens, config.width});
  if (extent.part == Part::TokenEmbedding) return decoder.builder().finish({decoder.embed(first_input)});
  const Shape mask_shape = {1, 1, extent.tokens, extent.slots};
  const Var mask = decoder.floats("mask", mask_shape);
  const Var window_mask =
      config.window > 0 || extent.has_second_mask ? decoder.floats("window_mask", mask_shape) : mask;
  const Var positions = decoder.integers("positions");
  const size_t count = config.blocks.size();
  const int64_t past = extent.slots - extent.tokens;
  Vars caches;
  for (size_t i = 0; i < count && past > 0; ++i)
    caches.push_back(decoder.floats(format("keys_{}", i), {1, config.kv_heads, config.head_size, past}));
  for (size_t i = 0; i < count && past > 0; ++i)
    caches.push_back(decoder.floats(format("values_{}", i), {1, config.kv_heads, past, config.head_size}));

  Var hidden = decoder.with_learned_positions(takes_tokens ? decoder.embed(first_input) : first_input, positions);
  const Vars tables = decoder.rope_tables(positions);
  for (size_t i = 0; i < count; ++i) {
    const Config::Block& block = config.blocks[i];
    std::optional<KvCache> cache;
    if (past > 0) cache = {caches[i], caches[count + i]};
    const Vars cos_and_sin = block.rope ? Vars{tables[2 * *block.rope], tables[2 * *block.rope + 1]} : Vars();
    hidden = decoder.block(i, hidden, block.has_sliding_window ? window_mask : mask, cos_and_sin, cache);
    if (past == 0) continue;
    caches[i] = cache->keys;
    caches[count + i] = cache->values;
  }
  caches.insert(caches.begin(), decoder.head(hidden));
  return decoder.builder().finish(caches);
}

Graph embedding_stage(const Config& config, const Weights& weights, int64_t tokens) {
  DecoderBuilder decoder(config, weights, tokens);
  const Var embedded = decoder.embed(decoder.integers("tokens"));
  const Var positions = decoder.integers("positions");
  const Var hidden = decoder.with_learned_positions(embedded, positions);
  Vars outputs = decoder.rope_tables(positions);
  outputs.insert(outputs.begin(), hidden);
  return decoder.builder().finish(outputs);
}

Graph block_stage(const Config& config, const Weights& weights, size_t layer, int64_t tokens) {
  DecoderBuilder decoder(config, weights, tokens);
  const Var hidden = decoder.hidden_input();
  const Var mask = decoder.floats("mask", {1, 1, tokens, tokens});
  Vars cos_and_sin;
  for (const char* name : {"cosines", "sines"}) {
    if (config.blocks[layer].rope) cos_and_sin.push_back(decoder.floats(name, {1, 1, tokens, config.head_size}));
  }
  std::optional<KvCache> none;
  return decoder.builder().finish({decoder.block(layer, hidden, mask, cos_and_sin, none)});
}

Graph head_stage(const Config& config, const Weights& weights, int64_t tokens) {
  DecoderBuilder decoder(config, weights, tokens);
  return decoder.builder().finish({decoder.head(decoder.hidden_input())});
}

}  // namespace hexcast::llm
