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
  ports_ = check_methods(methods, options_.window > 0 ? 2 : 1);
  std::ranges::stable_sort(methods, {},
                           [](const Method& method) { return std::pair(method.width(), method.context()); });
  for (Method& method : methods) {
    capacity_ = std::max(capacity_, method.context());
    most_slots_ = std::max(most_slots_, method.cache_slots());
    methods_.push_back({std::move(method)});
  }
  tokens_.reserve(capacity_);
  if (ports_.states > 0) lagging_.reserve(capacity_);
  options_.positions = std::max(options_.positions, capacity_);
  if (ports_.caches == 0) options_.ropes.clear();
  check_ropes();
  bind_methods();
}

void Decoder::check_ropes() const {
  const std::vector<runtime::Port>& outputs = methods_.front().method.outputs;
  bool fits = options_.ropes.empty() || options_.ropes.size() == ports_.caches / 2;
  for (size_t block = 0; fits && block < options_.ropes.size(); ++block)
    fits = 2 * std::ssize(options_.ropes[block]) <= outputs[1 + block].shape.end()[-2];
  if (!fits) fail("its RoPE frequencies do not suit its KV cache");
}

void Decoder::bind_methods() {
  const auto [leading, cache_count, state_count] = ports_;
  // All methods share the memory of the inputs that follow their leading ones.
  const std::span<const runtime::Port> shared = std::span(methods_.front().method.inputs).subspan(leading);
  std::vector<size_t> sizes;
  for (size_t i = 0; i < shared.size(); ++i)
    sizes.push_back(i < cache_count ? KvCache::bytes_needed(shared[i], i < cache_count / 2, capacity_)
                                    : shared[i].byte_size());
  for (const BoundMethod& bound : methods_) {
    for (size_t i = 0; i < leading; ++i) sizes.push_back(bound.method.inputs[i].byte_size());
  }
  const std::vector<Bytes> parts = runtime::allocate_together(options_.allocate, sizes);
  cache_ = KvCache(shared.first(cache_count), parts);
  state_ = RecurrentState(std::span(parts).first(shared.size()).last(state_count));

  size_t next_part = shared.size();
  for (BoundMethod& bound : methods_) {
    Tensors inputs;
    for (const runtime::Port& port : bound.method.inputs) {
      const Bytes& memory = inputs.size() < leading ? parts[next_part++] : parts[inputs.size() - leading];
      inputs.emplace_back(port.dtype, port.shape, memory.slice(0, port.byte_size()));
    }
    if (state_.exists()) bound.last_kept = inputs[leading + cache_count];
    bound.tokens = inputs[0];
    bound.masks.emplace_back(inputs[1], AttentionMask::kNoWindow, options_.streams);
    if (options_.window > 0) bound.masks.emplace_back(inputs[2], options_.window, options_.streams);
    bound.positions = inputs[leading - 1];
    bound.run = bound.method.bind(inputs);
  }
}

/// Returns how many more tokens one call of the method takes. A wide method has few slots in its KV cache. Near the end
/// of its context, it takes the tokens that have no slot once more, ahead of the new ones.
int64_t Decoder::room_in(const Method& method) const {
  if (std::max(fixed_count_, state_.count()) > method.cache_slots()) return 0;
  const int64_t repeated = std::ssize(tokens_) - std::min(known_count(), method.cache_slots());
  return std::max<int64_t>(method.width() - repeated, 0);
}

/// Returns the narrowest method that takes all the tokens, or else the one that takes most.
Decoder::BoundMethod& Decoder::method_for(int64_t count) {
  BoundMethod* best = nullptr;
  for (BoundMethod& bound : methods_) {
    const int64_t room = room_in(bound.method);
    if (room == 0 || (room >= count && !bound.method.may_end_prompt)) continue;
    if (room >= count) return bound;
    if (best == nullptr || room > room_in(best->method)) best = &bound;
  }
  if (best == nullptr) fail("{} do not fit the context of {}", count_of(tokens_.size() + count, "token"), capacity_);
  return *best;
}

/// A change of method moves the KV cache, so speculation on an NPU stays with the wide method.
Decoder::BoundMethod& Decoder::method_for_step(int64_t count, bool is_speculating) {
  BoundMethod* best = &method_for(count);
  if (!is_speculating || !options_.is_on_npu) return *best;
  const auto rank = [&](const Method& method) { return std::pair(room_in(method), method.width()); };
  for (BoundMethod& bound : methods_) {
    if (rank(bound.method) > rank(best->method)) best = &bound;
  }
  return *best;
}

int64_t Decoder::widest_step() const {
  int64_t widest = 0;
  for (const BoundMethod& bound : methods_) {
    if (bound.method.may_end_prompt) widest = std::max(widest, room_in(bound.method));
  }
  // The gap must close at the same token with speculation as without it.
  return std::min(widest, std::max<int64_t>(positions_left(), 1));
}

bool Decoder::has_wide_method() const {
  return std::ranges::any_of(methods_, [](const BoundMethod& bound) { return bound.method.width() > 1; });
}

void Decoder::prepare_for(int64_t count) {
  if (count > positions_left()) close_gap();
  catch_up();
}

void Decoder::settle_cache(int64_t slots) {
  cache_.truncate(slots);
  cache_.lay_out(slots);
  const int64_t count = std::min(known_count(), slots) - cache_.size();
  if (count > 0) cache_.append(pending_.entries, pending_.width, count);
}

/// Feeds the tokens that the recurrent state lacks, if they leave no room for a new one.
void Decoder::catch_up() {
  if (known_count() == std::ssize(tokens_) || std::ssize(tokens_) == capacity_ || widest_step() > 0) return;
  lagging_.assign(tokens_.begin() + known_count(), tokens_.end());
  tokens_.resize(known_count());
  for (std::span<const Token> rest = lagging_; !rest.empty();) {
    BoundMethod& bound = method_for(std::ssize(rest));
    const size_t count = std::min<size_t>(rest.size(), room_in(bound.method));
    run(bound, rest.first(count), false);
    rest = rest.subspan(count);
  }
}

Logits Decoder::run(BoundMethod& bound, std::span<const Token> tokens, bool needs_logits, int64_t draft_count) {
  const Method& method = bound.method;
  const int64_t past = std::min(known_count(), method.cache_slots());
  const int64_t repeated = std::ssize(tokens_) - past;
  for (int64_t i = 0; i < method.width(); ++i) {
    Token token = 0;
    if (i < repeated) {
      token = tokens_[past + i];
    } else if (i - repeated < std::ssize(tokens)) {
      token = tokens[i - repeated];
    }
    const bool is_of_image = token >= kFirstImageToken && options_.images != nullptr;
    if (token < 0 || (token >= vocabulary() && !is_of_image))
      fail("the text has the token {}, but the model has only {}", token, vocabulary());
    set_index(bound.tokens, i, token);
    const int64_t position = std::min(cache_.order().position_of(past + i), options_.positions - 1);
    set_index(bound.positions, i, position / options_.streams);
  }
  // No method could go on from a state that is ahead of its KV cache.
  const int64_t kept = std::min(repeated + std::ssize(tokens) - draft_count, most_slots_ - past);
  if (state_.exists()) set_index(bound.last_kept, 0, std::max<int64_t>(kept - 1, 0) / options_.streams);
  settle_cache(method.cache_slots());
  for (AttentionMask& mask : bound.masks) mask.update(past, cache_.order());

  const Tensors& outputs = [&]() -> const Tensors& {
    try {
      return bound.run(needs_logits);
    } catch (...) {
      // The repeated tokens have no entries now.
      tokens_.resize(past);
      throw;
    }
  }();
  pending_ = {std::span(outputs).subspan(1), method.width()};
  state_.advance(std::span(outputs).last(ports_.states), kept);
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  if (after_step_) after_step_();
  if (!needs_logits) return {};
  const runtime::Port& port = method.outputs[0];
  const Logits logits = {port.dtype, outputs[0].bytes(), vocabulary(), port.scale(), port.zero_point()};
  return logits.rows(repeated, std::ssize(tokens));
}

void Decoder::show(const std::vector<Image>& images) const {
  if (options_.images != nullptr) options_.images->show(images);
}

void Decoder::feed(std::span<const Token> tokens, const std::function<void(const Tensor&)>& take) {
  prepare_for(std::ssize(tokens));
  state_.take_snapshot();
  while (!tokens.empty()) {
    BoundMethod& bound = method_for(std::ssize(tokens));
    const size_t count = std::min<size_t>(tokens.size(), room_in(bound.method));
    take(run(bound, tokens.first(count), true).reals());
    tokens = tokens.subspan(count);
  }
}

Logits Decoder::feed(std::span<const Token> tokens) {
  prepare_for(std::ssize(tokens));
  state_.take_snapshot();
  while (true) {
    BoundMethod& bound = method_for(std::ssize(tokens));
    const int64_t room = room_in(bound.method);
    if (std::ssize(tokens) <= room) return run(bound, tokens, true).row(std::ssize(tokens) - 1);
    run(bound, tokens.first(room), false);
    tokens = tokens.subspan(room);
  }
}

Logits Decoder::step(std::span<const Token> tokens, bool is_speculating) {
  prepare_for(std::ssize(tokens));
  BoundMethod& bound = method_for_step(std::ssize(tokens), is_speculating);
  if (std::ssize(tokens) > room_in(bound.method)) fail("internal error: no method takes {} tokens", tokens.size());
  return run(bound, tokens, true, std::ssize(tokens) - 1);
}

void Decoder::prepare_step(bool is_speculating) {
  if (widest_step() == 0) return;
  const int64_t slots = method_for_step(1, is_speculating).method.cache_slots();
  // An entry without a slot stays pending, as a step that comes before it may choose another method.
  if (known_count() <= slots) settle_cache(slots);
}

void Decoder::rewind(size_t count) {
  tokens_.resize(std::min(count, tokens_.size()));
  state_.rewind(std::ssize(tokens_));
  cache_.truncate(known_count());
  fixed_count_ = std::min(fixed_count_, known_count());
  if (known_count() <= cache_.order().sink) close_gap();
  catch_up();
}

void Decoder::evict(int64_t sink, int64_t count) {
  if (count == 0) return;
  if (sink + count == std::ssize(tokens_)) return rewind(sink);
  if (options_.ropes.empty() || sink + count > known_count()) {
    const Tokens kept(tokens_.begin() + sink + count, tokens_.end());
    rewind(sink);
    feed(kept);
    return;
  }
  if (sink != cache_.order().sink) close_gap();
  // The last step's entries may not fit yet. If they can wait for the freed slots, the KV cache need not grow for them.
  if (sink + count > cache_.size()) settle_cache(std::max(cache_.slots(), known_count()));
  cache_.evict(sink, count);
  state_.evict(sink, count);
  // Wide and narrow methods have ring buffers of different sizes, and sums of floats would differ with their order.
  if (!options_.is_on_npu) cache_.straighten();
  tokens_.erase(tokens_.begin() + sink, tokens_.begin() + sink + count);
  fixed_count_ = known_count();
  catch_up();
}

void Decoder::close_gap() {
  if (cache_.order().gap == 0) return;
  settle_cache(std::max(cache_.slots(), known_count()));
  cache_.close_gap(options_.ropes);
  fixed_count_ = known_count();
}

}  // namespace hexcast::generate
