#include "hexcast/llm/graph.h"

#include <utility>

#include "hexcast/base/text.h"
#include "hexcast/ir/constant_rows.h"
#include "hexcast/llm/attention.h"
#include "hexcast/llm/embedding.h"
#include "hexcast/llm/mlp.h"
#include "hexcast/llm/recurrent.h"

namespace hexcast::llm {
namespace {

using namespace ir;

constexpr const char* kPerLayerInput = "per_layer_input";

std::string rope_name(size_t rope, bool holds_sines) {
  return format("{}_{}", holds_sines ? "sines" : "cosines", rope);
}

/// The name of the hidden state that a block reads. The LM head comes after the last block.
std::string hidden_name(size_t layer) { return layer == 0 ? kEmbedded : tensor_name(layer - 1, "output"); }

/// Builds all of a decoder, or one stage. What a stage needs and does not compute becomes its input.
class DecoderBuilder {
 public:
  DecoderBuilder(const Config& config, const Weights& weights, Extent extent)
      : config_(config), extent_(extent), layers_(config, weights, extent.tokens) {}

  Graph whole() {
    const bool takes_tokens = extent_.part != Part::AfterTokenEmbedding;
    const Var first = takes_tokens ? indices("tokens") : floats(kEmbeddingsInput, {1, extent_.tokens, config_.width});
    if (extent_.part == Part::TokenEmbedding) return layers_.builder().finish({embed(layers_, first)});
    mask(false);
    if (config_.window > 0 || extent_.has_second_mask) mask(true);
    indices("positions");
    if (extent_.slots > extent_.tokens) {
      add_kv_cache();
      add_states();
    }

    begin(takes_tokens ? embed(layers_, first) : first);
    for (size_t layer = 0; layer < config_.blocks.size(); ++layer) block(layer);
    Vars outputs = {head()};
    for (const auto& [layer, fresh] : caches_) outputs.push_back(fresh.keys);
    for (const auto& [layer, fresh] : caches_) outputs.push_back(fresh.values);
    for (const auto& [layer, state] : states_) std::ranges::copy(state.tensors, std::back_inserter(outputs));
    return layers_.builder().finish(outputs);
  }

  Stage embedding() {
    begin(embed(layers_, indices("tokens")));
    return stage();
  }

  Stage one_block(size_t layer) {
    block(layer);
    // The hidden state comes last, but a stage lists it first.
    std::rotate(provided_.begin(), provided_.end() - 1, provided_.end());
    return stage();
  }

  Stage lm_head() {
    provide(kLogits, head());
    return stage();
  }

 private:
  Var value(const std::string& name, const Type& type) {
    if (!known_.contains(name)) known_.emplace(name, layers_.builder().input(name, type));
    return known_.at(name);
  }

  void provide(const std::string& name, Var x) {
    known_.emplace(name, x);
    provided_.push_back(name);
  }

  Stage stage() {
    Vars outputs;
    for (const std::string& name : provided_) outputs.push_back(known_.at(name));
    return {layers_.builder().finish(outputs), provided_};
  }

  Var floats(const std::string& name, const Shape& shape) { return value(name, {DType::F32, shape}); }
  Var indices(const std::string& name) { return value(name, {DType::I32, {1, extent_.tokens}}); }
  Var hidden_before(size_t layer) { return floats(hidden_name(layer), {1, extent_.tokens, config_.width}); }
  Var mask(bool has_window) {
    return floats(has_window ? "window_mask" : "mask", {1, 1, extent_.tokens, extent_.slots});
  }

  Var keys(const std::string& name, const Config::Block& block, int64_t slots) {
    return floats(name, {1, block.kv_heads, block.head_size, slots});
  }

  Var values(const std::string& name, const Config::Block& block, int64_t slots) {
    return floats(name, {1, block.kv_heads, slots, block.head_size});
  }

  void add_kv_cache() {
    const int64_t past = extent_.slots - extent_.tokens;
    const auto keys_of = [&](size_t layer) { return keys(format("keys_{}", layer), config_.blocks[layer], past); };
    // All keys come before all values.
    std::ranges::for_each(config_.blocks_with_kv_cache(), keys_of);
    for (const size_t layer : config_.blocks_with_kv_cache())
      caches_.insert({layer, {keys_of(layer), values(format("values_{}", layer), config_.blocks[layer], past)}});
  }

  void add_states() {
    for (size_t layer = 0; layer < config_.blocks.size(); ++layer) {
      if (!config_.blocks[layer].is_recurrent) continue;
      StateVars state = {value("last_kept", {DType::I32, {1}}), {}};
      for (const Shape& shape : state_shapes(config_, extent_.has_streams ? extent_.tokens : 1))
        state.tensors.push_back(floats(format("state_{}_{}", layer, state.tensors.size()), shape));
      states_.emplace(layer, state);
    }
  }

  void begin(Var embedded) {
    const Var positions = indices("positions");
    provide(hidden_name(0), with_learned_positions(layers_, embedded, positions));
    if (config_.per_layer_width > 0) provide(kPerLayerInput, per_layer_inputs(layers_, indices("tokens"), embedded));
    const Vars tables = rope_tables(layers_, positions);
    for (size_t i = 0; i < tables.size(); ++i) provide(rope_name(i / 2, i % 2 == 1), tables[i]);
  }

  void block(size_t layer) {
    layers_.enter_block(layer);
    Var hidden = hidden_before(layer);
    const auto add_branch = [&](Var branch, Role norm) {
      if (config_.has_branch_norms) branch = layers_.norm(norm, branch);
      layers_.enter("", "add.Tensor");
      hidden = hidden + branch;
    };
    Var normed = layers_.norm(Role::AttentionNorm, hidden);
    StateVars* const state = states_.contains(layer) ? &states_.at(layer) : nullptr;
    add_branch(layers_.block().is_recurrent ? mix_recurrently(layers_, normed, state) : attention(layer, normed),
               Role::AttentionBranchNorm);
    layers_.named(hidden, "attended");

    if (!config_.has_parallel_branches) normed = layers_.norm(Role::MlpNorm, hidden);
    add_branch(mlp(layers_, normed), Role::MlpBranchNorm);
    if (config_.per_layer_width > 0)
      add_branch(per_layer_branch(layer, layers_.named(hidden, "after_mlp")), Role::PerLayerBranchNorm);
    if (config_.has_block_scales)
      hidden = layers_.named(hidden, "unscaled") * layers_.weight(Role::BlockScale, {1, 1, 1});
    provide(hidden_name(layer + 1), layers_.named(hidden, "output"));
  }

  Var attention(size_t layer, Var x) {
    const Config::Block& block = layers_.block();
    const Var own_mask = mask(block.has_sliding_window);
    Vars cos_and_sin;
    for (const bool holds_sines : {false, true}) {
      if (block.rope)
        cos_and_sin.push_back(floats(rope_name(*block.rope, holds_sines), {1, 1, extent_.tokens, block.head_size}));
    }
    const Var queries = queries_of(layers_, x, cos_and_sin);
    if (const std::optional<size_t> source = block.kv_source) {
      const KeysAndValues shared = {keys(tensor_name(*source, "shared_keys"), block, extent_.slots),
                                    values(tensor_name(*source, "shared_values"), block, extent_.slots)};
      return attend(layers_, x, queries, shared, own_mask);
    }

    KeysAndValues all = keys_and_values(layers_, x, cos_and_sin);
    if (caches_.contains(layer)) all = appended(layers_, std::exchange(caches_.at(layer), all), all);
    if (std::ranges::count(config_.blocks, layer, &Config::Block::kv_source) > 0) {
      provide(tensor_name(layer, "shared_keys"), all.keys);
      provide(tensor_name(layer, "shared_values"), all.values);
    }
    return attend(layers_, x, queries, all, own_mask);
  }

  Var per_layer_branch(size_t layer, Var hidden) {
    const Var all = floats(kPerLayerInput, {extent_.tokens, std::ssize(config_.blocks), config_.per_layer_width});
    const Var gate = layers_.activated(layers_.project(Role::PerLayerGate, hidden), "per_layer_");
    const Var own = reshape(narrow(all, 1, static_cast<int64_t>(layer), 1), gate.shape());
    return layers_.project(Role::PerLayerOutput, layers_.named(gate * own, "per_layer_gated"));
  }

  Var split_head(Var x) {
    const Value weights = layers_.find(Role::Head).value();
    const std::optional<Value> bias = layers_.find(Role::Head, true);
    const auto part = [&](int64_t first, int64_t count, const char* name) {
      const auto rows = [&](const Value& all) {
        return layers_.builder().add_value(rows_of_constant(all, first, count));
      };
      return layers_.named(linear(x, rows(weights), bias ? std::optional(rows(*bias)) : std::nullopt), name);
    };
    layers_.enter(config_.module_of(Role::Head), "linear.default");
    const int64_t common = config_.common_tokens;
    const Vars parts = {part(0, common, "common_logits"), part(common, config_.vocabulary - common, kRareLogits)};
    return layers_.named(concat(parts, 2), kLogits);
  }

  Var head() {
    layers_.enter_block(std::nullopt);
    const Var normed = layers_.norm(Role::FinalNorm, hidden_before(config_.blocks.size()));
    const Var logits = config_.common_tokens > 0 ? split_head(normed) : layers_.project(Role::Head, normed);
    if (!config_.logit_cap) return logits;
    return layers_.named(layers_.capped(layers_.named(logits, "uncapped_logits"), *config_.logit_cap), kLogits);
  }

  const Config& config_;
  Extent extent_;
  Layers layers_;
  /// The inputs, and the results that later stages may read.
  std::map<std::string, Var> known_;
  std::vector<std::string> provided_;
  /// These two hold the graph's inputs, until their block replaces them with its outputs.
  std::map<size_t, KeysAndValues> caches_;
  std::map<size_t, StateVars> states_;
};

}  // namespace

Graph whole_graph(const Config& config, const Weights& weights, Extent extent) {
  return DecoderBuilder(config, weights, extent).whole();
}

Stage embedding_stage(const Config& config, const Weights& weights, int64_t tokens) {
  return DecoderBuilder(config, weights, {tokens, tokens}).embedding();
}

Stage block_stage(const Config& config, const Weights& weights, size_t layer, int64_t tokens) {
  return DecoderBuilder(config, weights, {tokens, tokens}).one_block(layer);
}

Stage head_stage(const Config& config, const Weights& weights, int64_t tokens) {
  return DecoderBuilder(config, weights, {tokens, tokens}).lm_head();
}

}  // namespace hexcast::llm
