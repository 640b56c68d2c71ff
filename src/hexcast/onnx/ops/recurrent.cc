// Recurrent layers are unrolled. The part that depends only on the input is one matmul for all time steps.

#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

enum class Cell : uint8_t { Rnn, Gru, Lstm };

class RecurrentLayer {
 public:
  /// The weights are [directions, gates * hidden, inputs].
  RecurrentLayer(Call& call, Cell cell, Var input_weights, Var hidden_weights)
      : call_(call),
        cell_(cell),
        input_weights_(input_weights),
        hidden_weights_(hidden_weights),
        direction_(call.choice("direction", {"forward", "reverse", "bidirectional"})),
        is_batch_first_(call.flag("layout")),
        size_(hidden_weights.size(2)),
        limit_(call.real("clip", kInfinity)) {
    call.ignore({"hidden_size"});
    if (call.has("activations")) activations_ = call.attribute("activations", Attribute::Kind::Texts).texts;
  }

  Vars run() {
    const Var x = time_first(call_.input(0, 3));
    require_steps(x.size(0));
    Vars outputs;
    std::vector<Vars> last_states(cell_ == Cell::Lstm ? 2 : 1);
    for (side_ = 0; side_ < (direction_ == "bidirectional" ? 2 : 1); ++side_) {
      Vars state;
      for (size_t i = 0; i < last_states.size(); ++i) {
        state.push_back(call_.has_input(5 + i) ? select(time_first(call_.input(5 + i, 3)), 0, side_)
                                               : broadcast_to(scalar_like(x, 0), {x.size(1), size_}));
      }
      outputs.push_back(run_direction(x, state));
      for (size_t i = 0; i < state.size(); ++i) last_states[i].push_back(state[i]);
    }
    Vars results = {is_batch_first_ ? move_axis(stack(outputs, 1), 2, 0) : stack(outputs, 1)};
    for (const Vars& states : last_states) results.push_back(time_first(stack(states, 0)));
    return results;
  }

 private:
  Var time_first(Var x) const { return is_batch_first_ ? swap_axes(x, 0, 1) : x; }
  Var part(Var gates, int64_t index) const { return narrow(gates, -1, index * size_, size_); }

  /// The input's bias (0) or the hidden state's (1).
  std::optional<Var> bias(int64_t which) const {
    if (!call_.has_input(3)) return std::nullopt;
    const int64_t size = input_weights_.size(1);
    return narrow(select(call_.input(3, 2), 0, side_), 0, which * size, size);
  }

  Var activation(size_t position, Var x) const {
    const size_t per_side = cell_ == Cell::Rnn ? 1 : (cell_ == Cell::Gru ? 2 : 3);
    const char* usual = position == 0 && cell_ != Cell::Rnn ? "Sigmoid" : "Tanh";
    if (std::isfinite(limit_) && position < 2) x = clamp(x, -limit_, limit_);
    return activate(activations_.empty() ? usual : activations_.at(side_ * per_side + position), x);
  }

  Var run_direction(Var x, Vars& state) const {
    const Var from_input = linear(x, select(input_weights_, 0, side_), bias(0));
    const Var weights = select(hidden_weights_, 0, side_);
    const std::optional<Var> hidden_bias = bias(1);
    const bool is_backwards = direction_ == "reverse" || side_ == 1;
    const std::optional<Var> lengths = call_.maybe_input(4);
    Vars outputs;
    for (int64_t count = 0; count < x.size(0); ++count) {
      const int64_t step = is_backwards ? x.size(0) - 1 - count : count;
      Vars next = advance(select(from_input, 0, step), weights, hidden_bias, state);
      outputs.push_back(next[0]);
      if (lengths) {
        const Var is_over = apply(kLessEqual, reshape(*lengths, {-1, 1}), static_cast<double>(step));
        outputs.back() = fill_where(next[0], is_over, 0);
        for (size_t i = 0; i < next.size(); ++i) next[i] = where(is_over, state[i], next[i]);
      }
      state = next;
    }
    if (is_backwards) std::ranges::reverse(outputs);
    return stack(outputs, 0);
  }

  Vars advance(Var from_input, Var weights, std::optional<Var> hidden_bias, const Vars& state) const {
    const Var from_hidden = linear(state[0], weights, hidden_bias);
    if (cell_ == Cell::Rnn) return {activation(0, from_input + from_hidden)};
    if (cell_ == Cell::Lstm) return advance_lstm(from_input + from_hidden, state[1]);
    const Var update = activation(0, part(from_input, 0) + part(from_hidden, 0));
    const Var reset = activation(0, part(from_input, 1) + part(from_hidden, 1));
    const Var recalled = call_.flag("linear_before_reset")
                             ? reset * part(from_hidden, 2)
                             : linear(reset * state[0], narrow(weights, 0, 2 * size_, size_),
                                      hidden_bias ? std::optional(part(*hidden_bias, 2)) : std::nullopt);
    const Var candidate = activation(1, part(from_input, 2) + recalled);
    return {candidate + update * (state[0] - candidate)};
  }

  /// ONNX orders the gates as input, output, forget and cell.
  Vars advance_lstm(Var gates, Var memory) const {
    const bool has_peepholes = call_.has_input(7);
    const auto gate = [&](int64_t index, Var seen) {
      const Var sum = part(gates, index);
      return activation(0, has_peepholes ? sum + part(select(call_.input(7, 2), 0, side_), index) * seen : sum);
    };
    const Var input = gate(0, memory);
    const Var forget = call_.flag("input_forget") ? 1 - input : gate(2, memory);
    const Var next = forget * memory + input * activation(1, part(gates, 3));
    return {gate(1, next) * activation(2, next), next};
  }

  Call& call_;
  Cell cell_;
  Var input_weights_;
  Var hidden_weights_;
  std::string direction_;
  bool is_batch_first_;
  int64_t size_;
  double limit_;
  std::vector<std::string> activations_;
  /// The direction that is being unrolled.
  int64_t side_ = 0;
};

template <Cell kCell>
Results recurrent_layer(Call& call) {
  return RecurrentLayer(call, kCell, call.input(1, 3), call.input(2, 3)).run();
}

/// Its weights are [directions, inputs, gates * hidden], with a scale for each direction, or for each column too.
Results lstm_with_quantized_weights(Call& call) {
  const auto weights = [&](size_t position, size_t scale) {
    const Var levels = to_float(call.input(position, 3));
    const auto spread = [&](size_t each) { return reshape(call.floats(each), {levels.size(0), 1, -1}); };
    return swap_axes((levels - spread(scale + 1)) * spread(scale), 1, 2);
  };
  return RecurrentLayer(call, Cell::Lstm, weights(1, 8), weights(2, 10)).run();
}

/// Linear attention keeps a matrix for each head, and reads it with each token's query.
Results linear_attention(Call& call) {
  call.ignore({"chunk_size"});
  const std::string rule = call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t key_heads = call.positive("kv_num_heads");
  const int64_t heads = call.integer("v_num_heads", 0) != 0 ? call.positive("v_num_heads") : key_heads;
  const int64_t batch = call.input(0, 3).size(0);
  const int64_t steps = call.input(0).size(1);
  require_steps(steps);
  const auto by_head = [&](size_t input, int64_t count) {
    return reshape(call.input(input, 3), {batch, steps, count, 1, -1});
  };
  const auto for_all_heads = [&](Var x) {
    return reshape(tile(x, {1, 1, 1, std::max<int64_t>(heads / x.size(2), 1), 1}),
                   {batch, steps, heads, -1, x.size(-1)});
  };
  const Var keys = for_all_heads(by_head(1, key_heads));
  const Var values = by_head(2, heads);
  const double given_scale = call.real("scale", 0);
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(keys.size(-1)));
  const Var queries = for_all_heads(by_head(0, call.positive("q_num_heads"))) * scale;

  Var state = call.has_input(3) ? call.input(3, 4)
                                : broadcast_to(scalar_like(keys, 0), {batch, heads, keys.size(-1), values.size(-1)});
  Vars outputs;
  Vars states;
  for (int64_t step = 0; step < steps; ++step) {
    const Var key = select(keys, 1, step);
    Var update = select(values, 1, step);
    if (rule.starts_with("gated")) state = state * exp(swap_axes(select(by_head(4, heads), 1, step), -1, -2));
    if (rule.ends_with("delta"))
      update = (update - matmul(key, state)) * select(by_head(5, call.input(5, 3).size(2)), 1, step);
    state = states.emplace_back(state + swap_axes(key, -1, -2) * update);
    outputs.push_back(reshape(matmul(select(queries, 1, step), state), {batch, -1}));
  }
  return Vars{stack(outputs, 1), state, stack(states, 1)};
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"RNN", recurrent_layer<Cell::Rnn>},   {"GRU", recurrent_layer<Cell::Gru>},
      {"LSTM", recurrent_layer<Cell::Lstm>}, {"com.microsoft.DynamicQuantizeLSTM", lstm_with_quantized_weights},
      {"LinearAttention", linear_attention},
  };
}

}  // namespace hexcast::onnx
