#include "hexcast/aten/ops/attention.h"

namespace hexcast::aten {

Var repeat_kv_heads(Var x, int64_t heads) {
  if (x.size(-3) == heads || x.size(-3) == 1) return x;
  const Shape batch = sub_list(x.shape(), 0, x.rank() - 3);
  const Var copies = tile(reshape(x, {-1, 1, x.size(-2), x.size(-1)}), {1, heads / x.size(-3), 1, 1});
  return reshape(copies, joined(batch, {heads, x.size(-2), x.size(-1)}));
}

MaskedSoftmax masked_softmax(Var scores, Var mask) {
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  const bool is_boolean = mask.dtype() == DType::Bool;
  const Var bias =
      is_boolean ? where(mask, scalar_like(scores, 0), scalar_like(scores, kLowest)) : clamp(mask, kLowest, kInfinity);
  const Var best = reduce(Reduce::Kind::Max, mask, {-1});
  const Var sees_any = is_boolean ? best : apply(kGreater, best, -kInfinity);
  return {softmax(scores + bias, -1), sees_any};
}

namespace {

Results attention(Call& call) {
  if (call.real("dropout_p", 0) > 0) fail("applies random dropout; call model.eval() before exporting");
  const Var query = call.tensor("query");
  Var key = call.tensor("key");
  Var value = call.tensor("value");
  call.ignore({"enable_gqa"});
  if (query.rank() >= 3 && key.rank() >= 3 && key.size(-3) < query.size(-3)) {
    key = repeat_kv_heads(key, query.size(-3));
    value = repeat_kv_heads(value, query.size(-3));
  }
  const double scale = call.real("scale", 1 / std::sqrt(static_cast<double>(query.size(-1))));
  const Var scores = matmul(query * scale, swap_axes(key, -1, -2));

  std::optional<Var> mask = call.maybe_tensor("attn_mask");
  if (call.flag("is_causal")) mask = lower_triangle(call.builder(), query.size(-2), key.size(-2), 0);
  if (!mask) return matmul(softmax(scores, -1), value);
  const auto [probabilities, sees_any] = masked_softmax(scores, *mask);
  return matmul(probabilities, value) * to_float(sees_any);
}

}  // namespace

Operators attention_operators() {
  return {{"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention}};
}

}  // namespace hexcast::aten
