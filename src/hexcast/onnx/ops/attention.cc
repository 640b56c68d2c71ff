#include "hexcast/aten/ops/attention.h"

#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

/// [batch, tokens, heads * size] becomes [batch, heads, tokens, size].
Var split_heads(Var x, int64_t heads) { return swap_axes(reshape(x, {x.size(0), x.size(1), heads, -1}), 1, 2); }

Var merge_heads(Var x) { return merge_axes(swap_axes(x, 1, 2), 2, 4); }

/// All tensors are [batch, heads, tokens, size].
struct Attention {
  Var queries;
  Var keys;
  Var values;
  /// Each is optional: which keys a query sees, and a term that is added to the scores.
  std::optional<Var> seen = std::nullopt;
  std::optional<Var> bias = std::nullopt;
  /// The scores after each step: the matmul, the soft cap, the mask and the softmax.
  Vars stages = {};

  Builder& builder() const { return queries.builder(); }
  Var key_positions() const { return counting(builder(), keys.size(2), 3, 4); }
  Var query_positions() const { return counting(builder(), queries.size(2), 2, 4); }

  void restrict_to(Var mask) { seen = seen ? apply(kAnd, *seen, mask) : mask; }
  void add_bias(Var term) { bias = bias ? *bias + term : term; }

  /// Returns the length of the past.
  int64_t prepend(Var past_keys, Var past_values) {
    keys = concat({past_keys, keys}, 2);
    values = concat({past_values, values}, 2);
    return past_keys.size(2);
  }

  Var run(double scale, double soft_cap) {
    const int64_t heads = queries.size(1);
    if (keys.size(1) < 1 || heads % keys.size(1) != 0 || keys.size(1) != values.size(1))
      fail("its KV heads do not divide its query heads");
    if (scale == 0) scale = 1 / std::sqrt(static_cast<double>(queries.size(-1)));
    const Var raw = matmul(queries * scale, swap_axes(aten::repeat_kv_heads(keys, heads), -1, -2));
    const Var scores = soft_cap > 0 ? tanh(raw / soft_cap) * soft_cap : raw;
    const Var all_values = aten::repeat_kv_heads(values, heads);
    if (!seen && !bias) {
      stages = {raw, scores, scores, softmax(scores, -1)};
      return matmul(stages.back(), all_values);
    }
    const Var added = bias.value_or(scalar_like(scores, 0));
    const Var term = seen ? fill_where(added, logical_not(*seen), -kInfinity) : added;
    const auto [probabilities, sees_any] = aten::masked_softmax(scores, bias ? term : *seen);
    stages = {raw, scores, scores + term, probabilities * to_float(sees_any)};
    return matmul(probabilities, all_values) * to_float(sees_any);
  }
};

Var by_batch(Var numbers) { return reshape(cast(numbers, DType::I64), {-1, 1, 1, 1}); }

/// Limits each query to the keys from `left` before its position to `right` after it. A negative bound is open.
void restrict_to_window(Attention& attention, Var positions, int64_t left, int64_t right) {
  const Var distances = attention.key_positions() - positions;
  const auto bound = [](int64_t size) { return static_cast<double>(std::min(size, kMostElements)); };
  if (left >= 0) attention.restrict_to(apply(kGreaterEqual, distances, -bound(left)));
  if (right >= 0) attention.restrict_to(apply(kLessEqual, distances, bound(right)));
}

Results standard_attention(Call& call) {
  call.ignore({"softmax_precision", "q_num_heads", "kv_num_heads"});
  const bool has_merged_heads = call.input(0).rank() == 3;
  const auto by_head = [&](size_t input, std::string_view count) {
    return has_merged_heads ? split_heads(call.input(input, 3), call.positive(count)) : call.input(input, 4);
  };
  Attention attention = {by_head(0, "q_num_heads"), by_head(1, "kv_num_heads"), by_head(2, "kv_num_heads")};
  Var positions = attention.query_positions();
  if (call.has_input(4))
    positions = positions + static_cast<double>(attention.prepend(call.input(4, 4), call.input(5, 4)));
  if (call.has_input(3)) {
    const Var mask = call.input(3);
    const bool is_boolean = mask.dtype() == DType::Bool;
    const Ints none(mask.rank(), 0);
    const Pad filling = {none, with_item(none, mask.rank() - 1, attention.keys.size(2) - mask.size(-1)),
                         Pad::Mode::Constant, is_boolean ? 0 : -kInfinity};
    is_boolean ? attention.restrict_to(pad(mask, filling)) : attention.add_bias(pad(to_float(mask), filling));
  }
  if (call.has_input(6)) {
    attention.restrict_to(apply(kLess, attention.key_positions(), by_batch(call.input(6))));
    if (!call.has_input(4)) positions = positions + by_batch(call.input(6)) - static_cast<double>(positions.size(2));
  }
  const int64_t right = call.integer("right_window_size", -1);
  restrict_to_window(attention, positions, call.integer("left_window_size", -1), call.flag("is_causal") ? 0 : right);
  const Var result = attention.run(call.real("scale", 0), call.real("softcap", 0));
  return Vars{has_merged_heads ? merge_heads(result) : result, attention.keys, attention.values,
              attention.stages.at(call.integer("qk_matmul_output_mode", 0))};
}

/// ONNX Runtime's attention ops take a padding mask as lengths, as ends and starts, or with 0 for padding. They add a
/// finite number to a masked score, so a query that sees nothing gives a mix of all values.
Var run_with_padding_mask(Call& call, Attention& attention, std::optional<Var> mask, int64_t past) {
  const int64_t batch = attention.queries.size(0);
  const Var keys = attention.key_positions();
  const double filter = call.real("mask_filter_value", -10000);
  if (mask && mask->rank() == 1) {
    if (mask->size(0) != batch && mask->size(0) != 2 * batch) fail("hexcast lacks this form of the padding mask");
    Var seen = apply(kLess, keys, by_batch(narrow(*mask, 0, 0, batch)));
    if (mask->size(0) > batch)
      seen = apply(kAnd, seen, apply(kGreaterEqual, keys, by_batch(narrow(*mask, 0, batch, batch))));
    mask = seen;
  } else if (mask) {
    if (mask->rank() > 3) fail("hexcast lacks this form of the padding mask");
    mask = apply(kGreater, reshape(*mask, {mask->size(0), 1, -1, mask->size(-1)}), 0);
  }
  if (mask) attention.add_bias(where(*mask, scalar_like(attention.keys, 0), scalar_like(attention.keys, filter)));
  if (call.flag("unidirectional"))
    restrict_to_window(attention, attention.query_positions() + static_cast<double>(past), -1, 0);
  return merge_heads(attention.run(call.real("scale", 0), 0));
}

/// The op Attention of ONNX Runtime, which holds the fused QKV projection.
Vars attend_with_projection(Call& call, Var x, Var weights, size_t mask, size_t past, std::optional<Var> bias) {
  if (call.flag("do_rotary") || call.flag("past_present_share_buffer"))
    fail("hexcast lacks this op with RoPE, or with a KV cache that is changed in place");
  if (x.rank() != 3 || weights.rank() != 2) fail("needs tokens of rank 3 and weights of rank 2");
  const Ints sizes = call.integers("qkv_hidden_sizes", Ints(3, weights.size(1) / 3));
  const Vars parts = split_by(weights, 1, sizes);
  const Vars biases = call.has_input(2) ? split_by(call.input(2, 1), 0, sizes) : Vars();
  const auto project = [&](size_t i) {
    const std::optional<Var> own_bias = biases.empty() ? std::nullopt : std::optional(biases.at(i));
    return split_heads(linear(x, swap_axes(parts.at(i), 0, 1), own_bias), call.positive("num_heads"));
  };
  Attention attention = {project(0), project(1), project(2), std::nullopt, bias};
  const int64_t length =
      call.has_input(past) ? attention.prepend(select(call.input(past, 5), 0, 0), select(call.input(past), 0, 1)) : 0;
  Vars results = {run_with_padding_mask(call, attention, call.maybe_input(mask), length)};
  if (call.wants_output(1)) results.push_back(stack({attention.keys, attention.values}, 0));
  return results;
}

Results quantized_attention(Call& call) {
  return attend_with_projection(call, dequantize_input(call, 0, 3, 6), dequantize_input(call, 1, 4, 7, 1), 5, 8,
                                std::nullopt);
}

Results multi_head_attention(Call& call) {
  const int64_t heads = call.positive("num_heads");
  // The tensors may be packed, as [batch, tokens, heads, 2 or 3, size].
  const auto unpacked = [&](size_t input, int64_t index) {
    return merge_axes(select(call.input(input, 5), 3, index), 2, 4);
  };
  Vars parts;
  if (call.input(0).rank() == 5) {
    parts = {unpacked(0, 0), unpacked(0, 1), unpacked(0, 2)};
  } else if (call.input(1).rank() == 5) {
    parts = {call.input(0, 3), unpacked(1, 0), unpacked(1, 1)};
  } else {
    parts = {call.input(0, 3), call.input(1), call.input(2)};
  }
  int64_t begin = 0;
  for (Var& part : parts) {
    // Keys and values that are split into heads already come from a KV cache, and have their bias.
    if (part.rank() == 4) continue;
    if (part.rank() != 3) fail("needs queries, keys and values of rank 3 or 4");
    const int64_t size = part.size(2);
    part = split_heads(call.has_input(3) ? part + narrow(call.input(3, 1), 0, begin, size) : part, heads);
    begin += size;
  }
  Attention attention = {parts[0], parts[1], parts[2], std::nullopt, call.maybe_input(5)};
  const int64_t past = call.has_input(6) ? attention.prepend(call.input(6, 4), call.input(7, 4)) : 0;
  const Var result = run_with_padding_mask(call, attention, call.maybe_input(4), past);
  return Vars{result, attention.keys, attention.values};
}

/// Applies RoPE to x [batch, heads, tokens, size]. The cosines and sines are [batch, tokens, rotated pairs].
Var rotate(Var x, Var cosines, Var sines, bool is_interleaved) {
  const int64_t pairs = cosines.size(-1);
  const Var first = narrow(x, -1, 0, pairs, is_interleaved ? 2 : 1);
  const Var second = narrow(x, -1, is_interleaved ? 1 : pairs, pairs, is_interleaved ? 2 : 1);
  cosines = unsqueeze(cosines, 1);
  sines = unsqueeze(sines, 1);
  const Vars rotated = {first * cosines - second * sines, first * sines + second * cosines};
  const Var joined = is_interleaved ? merge_axes(stack(rotated, -1), 3, 5) : concat(rotated, -1);
  return 2 * pairs == x.size(-1) ? joined : concat({joined, narrow(x, -1, 2 * pairs, x.size(-1) - 2 * pairs)}, -1);
}

Results rotary_embedding(Call& call) {
  const bool is_standard = call.node().domain.empty();
  const Var given = call.input(0);
  Var cosines = call.input(is_standard ? 1 : 2);
  Var sines = call.input(is_standard ? 2 : 3);
  if (call.flag("is_packed_batching") || call.real("scale", 1) != 1)
    fail("hexcast lacks this op with packing or a scale");
  const int64_t rotated = call.integer("rotary_embedding_dim", 0);
  const bool has_heads = call.integer("num_heads", 0) != 0;
  const int64_t heads =
      has_heads ? call.positive("num_heads") : given.size(-1) / std::max<int64_t>(2 * cosines.size(-1), 1);
  const Var x = given.rank() == 3 ? split_heads(given, heads) : call.input(0, 4);
  if (std::optional<Var> positions = call.maybe_input(is_standard ? 3 : 1)) {
    // One number is the position of the first token.
    if (positions->rank() < 2) positions = reshape(*positions, {1, 1}) + counting(call.builder(), x.size(2), 1, 2);
    cosines = gather(cosines, 0, *positions);
    sines = gather(sines, 0, *positions);
  }
  const int64_t pairs = (rotated > 0 ? rotated : x.size(-1)) / 2;
  const Var result = rotate(x, narrow(cosines, -1, 0, pairs), narrow(sines, -1, 0, pairs), call.flag("interleaved"));
  return given.rank() == 3 ? merge_heads(result) : result;
}

/// The KV cache grows by the new tokens. `seqlens_k` says how many entries of each sequence are filled after the step.
Results group_query_attention(Call& call) {
  const int64_t heads = call.positive("num_heads");
  const int64_t kv_heads = call.positive("kv_num_heads");
  if (call.integer("smooth_softmax", 0) > 0 || call.flag("qk_output") || !call.flag("causal", true))
    fail("hexcast lacks this op with a smooth softmax, with its scores as an output, or without a causal mask");
  Vars parts = call.has_input(1)
                   ? Vars{split_heads(call.input(0, 3), heads), split_heads(call.input(1, 3), kv_heads),
                          split_heads(call.input(2, 3), kv_heads)}
                   : split_by(split_heads(call.input(0, 3), heads + 2 * kv_heads), 1, {heads, kv_heads, kv_heads});
  Attention attention = {parts[0], parts[1], parts[2], std::nullopt, call.maybe_input(10)};
  const int64_t tokens = attention.queries.size(2);
  const int64_t past = call.has_input(3) ? call.input(3, 4).size(2) : 0;
  if (call.fixed_integer(6) != past + tokens) fail("hexcast lacks this op with a KV cache that is changed in place");
  const Var filled = by_batch(call.input(5)) + 1;
  const Var positions =
      attention.query_positions() + (past > 0 ? filled - static_cast<double>(tokens) : filled - filled);

  const bool is_interleaved = call.flag("rotary_interleaved");
  for (const size_t input : {7, 8, 9}) call.ignore_input(input);
  if (call.flag("do_rotary")) {
    const Var rows = call.has_input(9) && past > 0 ? call.input(9, 2) : reshape(positions, {-1, tokens});
    for (Var* part : {&attention.queries, &attention.keys})
      *part = rotate(*part, gather(call.input(7, 2), 0, rows), gather(call.input(8, 2), 0, rows), is_interleaved);
  }
  if (past > 0) {
    const auto written = [&](Var cache, Var entries) {
      const Var grown = pad(cache, {Ints(4, 0), {0, 0, tokens, 0}});
      return call.builder().add(ScatterElements{2}, {grown, broadcast_to(positions, entries.shape()), entries});
    };
    attention.keys = written(call.input(3), attention.keys);
    attention.values = written(call.input(4, 4), attention.values);
  }
  call.ignore_input(4);
  const int64_t window = call.integer("local_window_size", -1);
  restrict_to_window(attention, positions, window > 0 ? window - 1 : -1, 0);
  attention.restrict_to(apply(kLess, attention.key_positions(), filled));
  const Var result = merge_heads(attention.run(call.real("scale", 0), call.real("softcap", 0)));
  return Vars{result, attention.keys, attention.values};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", standard_attention},
      {"com.microsoft.Attention",
       [](Call& call) {
         return attend_with_projection(call, call.input(0), call.input(1), 3, 4, call.maybe_input(5));
       }},
      {"com.microsoft.QAttention", quantized_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.GroupQueryAttention", group_query_attention},
      {"RotaryEmbedding com.microsoft.RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace hexcast::onnx
