#include "hexcast/generate/decoder.h"

#include "hexcast/base/error.h"
#include "hexcast/runtime/platform.h"

namespace hexcast::generate {
namespace {

void set_index(Tensor& indices, int64_t position, int64_t value) {
  if (indices.dtype() == DType::I64) {
    indices.mutable_values<int64_t>()[position] = value;
  } else {
    indices.mutable_values<int32_t>()[position] = static_cast<int32_t>(value);
  }
}

}  // namespace

Decoder::Decoder(std::vector<Method> methods, Options options) : options_(std::move(options)) {
  check_methods(methods, options_.window > 0 ? 2 : 1);
  std::ranges::stable_sort(methods, {},
                           [](const Method& method) { return std::pair(method.width(), method.context()); });
  for (Method& method : methods) {
    capacity_ = std::max(capacity_, method.context());
    methods_.push_back({std::move(method)});
  }
  tokens_.reserve(capacity_);
  if (methods_.front().method.outputs.size() == 1) options_.ropes.clear();
  check_ropes();
  bind_methods();
}

void Decoder::check_ropes() const {
  const std::vector<runtime::Port>& outputs = methods_.front().method.outputs;
  bool fits = options_.ropes.empty() || options_.ropes.size() == outputs.size() / 2;
  for (size_t block = 0; fits && block < options_.ropes.size(); ++block)
    fits = 2 * std::ssize(options_.ropes[block]) <= outputs[1 + block].shape.end()[-2];
  if (!fits) fail("its RoPE frequencies do not suit its KV cache");
}

void Decoder::bind_methods() {
  const Method& first = methods_.front().method;
  const size_t cache_count = first.outputs.size() - 1;
  const size_t leading = first.inputs.size() - cache_count;
  const std::span<const runtime::Port> caches = std::span(first.inputs).subspan(leading);
  std::vector<size_t> sizes;
  for (size_t i = 0; i < cache_count; ++i)
    sizes.push_back(KvCache::bytes_needed(caches[i], i < cache_count / 2, capacity_));
  for (const BoundMethod& bound : methods_) {
    for (size_t i = 0; i < leading; ++i) sizes.push_back(bound.method.inputs[i].byte_size());
  }
  const std::vector<Bytes> parts = runtime::allocate_together(options_.allocate, sizes);
  cache_ = KvCache(caches, parts);

  size_t next_part = cache_count;
  for (BoundMethod& bound : methods_) {
    Tensors inputs;
    for (const runtime::Port& port : bound.method.inputs) {
      const Bytes& memory = inputs.size() < leading ? parts[next_part++] : parts[inputs.size() - leading];
      inputs.emplace_back(port.dtype, port.shape, memory.slice(0, port.byte_size()));
    }
    bound.tokens = inputs[0];
    bound.masks.emplace_back(inputs[1], capacity_, options_.streams);
    if (options_.window > 0) bound.masks.emplace_back(inputs[2], options_.window, options_.streams);
    bound.positions = inputs[leading - 1];
    bound.run = bound.method.bind(inputs);
  }
}

/// Returns the narrowest method that takes all the tokens, or else the widest.
Decoder::BoundMethod& Decoder::method_for(int64_t count) {
  BoundMethod* widest = nullptr;
  for (BoundMethod& bound : methods_) {
    const Method& method = bound.method;
    if (!has_room(method) || (method.width() >= count && !method.may_end_prompt)) continue;
    if (method.width() >= count) return bound;
    if (widest == nullptr || method.width() > widest->method.width()) widest = &bound;
  }
  if (widest == nullptr) fail("{} do not fit the context of {}", count_of(tokens_.size() + count, "token"), capacity_);
  return *widest;
}

int64_t Decoder::widest_step() const {
  int64_t widest = 0;
  for (const BoundMethod& bound : methods_) {
    if (has_room(bound.method) && bound.method.may_end_prompt) widest = bound.method.width();
  }
  return widest;
}

bool Decoder::has_wide_method() const {
  return std::ranges::any_of(methods_, [](const BoundMethod& bound) { return bound.method.width() > 1; });
}

int64_t Decoder::width_for(int64_t count, bool is_speculating) const {
  return is_speculating && options_.has_cheap_wide_steps ? std::max(count, widest_step()) : count;
}

void Decoder::settle_cache(int64_t slots) {
  cache_.lay_out(slots);
  const int64_t count = std::ssize(tokens_) - cache_.size();
  if (count > 0) cache_.append(pending_.entries, pending_.width, count);
}

Logits Decoder::run(BoundMethod& bound, std::span<const Token> tokens, bool needs_logits) {
  const Method& method = bound.method;
  const int64_t past = std::ssize(tokens_);
  for (int64_t i = 0; i < method.width(); ++i) {
    const Token token = i < std::ssize(tokens) ? tokens[i] : 0;
    const bool is_of_image = token >= kFirstImageToken && options_.images != nullptr;
    if (token < 0 || (token >= vocabulary() && !is_of_image))
      fail("the text has the token {}, but the model has only {}", token, vocabulary());
    set_index(bound.tokens, i, token);
    set_index(bound.positions, i, (past + i) / options_.streams);
  }
  for (AttentionMask& mask : bound.masks) mask.update(past);
  settle_cache(method.cache_slots());

  const Tensors& outputs = bound.run(needs_logits);
  pending_ = {std::span(outputs).subspan(1), method.width()};
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  if (after_step_) after_step_();
  if (!needs_logits) return {};
  const runtime::Port& port = method.outputs[0];
  return Logits{port.dtype, outputs[0].bytes(), vocabulary(), port.scale(), port.zero_point()}.rows(0,
                                                                                                    std::ssize(tokens));
}

void Decoder::show(const std::vector<Image>& images) const {
  if (options_.images != nullptr) options_.images->show(images);
}

void Decoder::feed(std::span<const Token> tokens, const std::function<void(const Tensor&)>& take) {
  while (!tokens.empty()) {
    BoundMethod& bound = method_for(std::ssize(tokens));
    const size_t count = std::min<size_t>(tokens.size(), bound.method.width());
    take(run(bound, tokens.first(count), true).reals());
    tokens = tokens.subspan(count);
  }
}

Logits Decoder::feed(std::span<const Token> tokens) {
  while (true) {
    BoundMethod& bound = method_for(std::ssize(tokens));
    const int64_t width = bound.method.width();
    if (std::ssize(tokens) <= width) return run(bound, tokens, true).row(std::ssize(tokens) - 1);
    run(bound, tokens.first(width), false);
    tokens = tokens.subspan(width);
  }
}

Logits Decoder::step(std::span<const Token> tokens, bool is_speculating) {
  BoundMethod& bound = method_for(width_for(std::ssize(tokens), is_speculating));
  if (std::ssize(tokens) > bound.method.width()) fail("internal error: no method takes {} tokens", tokens.size());
  return run(bound, tokens, true);
}

void Decoder::prepare_step(bool is_speculating) {
  if (widest_step() > 0) settle_cache(method_for(width_for(1, is_speculating)).method.cache_slots());
}

void Decoder::rewind(size_t count) {
  tokens_.resize(std::min(count, tokens_.size()));
  cache_.truncate(std::ssize(tokens_));
}

void Decoder::evict(int64_t first, int64_t count) {
  if (count == 0) return;
  if (first + count == std::ssize(tokens_)) return rewind(first);
  if (options_.ropes.empty()) {
    const Tokens kept(tokens_.begin() + first + count, tokens_.end());
    rewind(first);
    feed(kept);
    return;
  }
  // The last step's entries may not fit yet. If they can wait for the gap, the KV cache need not grow for them.
  const int64_t size = std::ssize(tokens_);
  if (first + count > cache_.size() || size - count > cache_.slots()) settle_cache(std::max(cache_.slots(), size));
  cache_.remove(first, count);
  tokens_.erase(tokens_.begin() + first, tokens_.begin() + first + count);
  settle_cache(cache_.slots());
  cache_.rotate_back(first, count, options_.ropes);
}

}  // namespace hexcast::generate
