#include "hexcast/generate/decoder.h"

#include <limits>
#include <utility>

#include "hexcast/base/error.h"

namespace hexcast::generate {
namespace {

/// Copies the first `count` entries along an axis into the KV cache, from `slot` on, as far as they fit.
void copy_entries(const Tensor& fresh, Tensor& cache, int64_t axis, int64_t slot, int64_t count) {
  if (fresh.dtype() != cache.dtype())
    fail("the model returns {} for a KV cache of {}", name_of(fresh.dtype()), name_of(cache.dtype()));
  const AxisView from(fresh.shape(), axis);
  const AxisView to(cache.shape(), axis);
  const int64_t entry = from.inner * static_cast<int64_t>(size_of(cache.dtype()));
  count = std::min(count, to.size - slot);
  for (int64_t outer = 0; outer < from.outer && count > 0; ++outer) {
    std::memcpy(cache.mutable_data() + (outer * to.size + slot) * entry,
                fresh.bytes().data() + outer * from.size * entry, count * entry);
  }
}

}  // namespace

Tensor rows_of(const Tensor& matrix, int64_t first, int64_t count) {
  const int64_t columns = matrix.shape().back();
  const size_t row = columns * size_of(matrix.dtype());
  return {matrix.dtype(), {count, columns}, matrix.bytes().slice(first * row, count * row)};
}

Decoder::Decoder(std::vector<Method> methods, Options options) : methods_(std::move(methods)), options_(options) {}

void Decoder::fill_mask(Tensor& mask, int64_t window) const {
  const int64_t rows = mask.shape()[mask.rank() - 2];
  const int64_t columns = mask.shape().back();
  const int64_t past = std::ssize(tokens_);
  const bool holds_floats = is_float(mask.dtype());
  const float open = holds_floats ? 0 : (mask.dtype() == DType::U8 ? UINT8_MAX : UINT16_MAX);
  std::vector<float> values(rows * columns, holds_floats ? kMaskedScore : 0);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t seen = 0, slot = past + row; slot >= 0 && seen < window; ++seen, slot -= options_.streams) {
      // The mask's columns for the new tokens follow the whole KV cache, however full the cache is.
      values[row * columns + (slot < past ? slot : columns - rows + slot - past)] = open;
    }
  }
  mask.assign(Tensor::of(mask.shape(), values));
}

void Decoder::store(const Tensors& outputs, int64_t count) {
  const size_t caches = outputs.size() - 1;
  for (Method& method : methods_) {
    for (size_t i = 0; i < caches; ++i) {
      Tensor& cache = method.inputs[method.inputs.size() - caches + i];
      const bool holds_keys = i < caches / 2;
      copy_entries(outputs[i + 1], cache, cache.rank() - (holds_keys ? 1 : 2), std::ssize(tokens_), count);
    }
  }
}

Tensor Decoder::step(Method& method, std::span<const Token> tokens, bool needs_logits) {
  const int64_t width = method.token_count();
  Tokens padded(tokens.begin(), tokens.end());
  padded.resize(width);
  Ints positions = sequence(std::ssize(tokens_), std::ssize(tokens_) + width);
  for (int64_t& position : positions) position /= options_.streams;

  auto input = method.inputs.begin();
  (input++)->assign(Tensor::of({width}, padded));
  fill_mask(*input++, capacity());
  if (options_.window > 0) fill_mask(*input++, options_.window);
  input->assign(Tensor::of({width}, positions));

  const bool skips_logits = !needs_logits && method.run_without_logits;
  const Tensors outputs = (skips_logits ? method.run_without_logits : method.run)(method.inputs);
  if (after_step_) after_step_();
  store(outputs, std::ssize(tokens));
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  return skips_logits ? Tensor() : rows_of(outputs[0], 0, std::ssize(tokens));
}

Method& Decoder::method_for(size_t token_count) {
  const auto suits = [&](const Method& method) {
    const bool is_wasteful = method.may_end_prompt ? token_count == 1 && &method != &methods_.back()
                                                   : std::cmp_less_equal(token_count, method.token_count());
    return std::ssize(tokens_) + method.token_count() <= capacity() && !is_wasteful;
  };
  const auto method = std::ranges::find_if(methods_, suits);
  if (method == methods_.end())
    fail("{} do not fit the context of {}", count_of(tokens_.size() + token_count, "token"), capacity());
  return *method;
}

void Decoder::feed_in_steps(std::span<const Token> tokens, bool needs_all_logits,
                            const std::function<void(const Tensor&)>& take) {
  while (!tokens.empty()) {
    Method& method = method_for(tokens.size());
    const size_t count = std::min<size_t>(tokens.size(), method.token_count());
    take(step(method, tokens.first(count), needs_all_logits || count == tokens.size()));
    tokens = tokens.subspan(count);
  }
}

void Decoder::feed(std::span<const Token> tokens, const std::function<void(const Tensor&)>& take) {
  feed_in_steps(tokens, true, take);
}

Tensor Decoder::feed(std::span<const Token> tokens) {
  Tensor logits;
  feed_in_steps(tokens, false, [&](const Tensor& each) { logits = each; });
  return tokens.empty() ? logits : rows_of(logits, logits.shape()[0] - 1, 1);
}

}  // namespace hexcast::generate
