// Recurrent layers are unrolled. The part that depends only on the input is one matmul for all time steps.

#include <utility>

#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

enum class Cell : uint8_t { Lstm, Gru, Tanh, Relu };

struct Weights {
  Var input;
  Var hidden;
  std::optional<Var> input_bias = std::nullopt;
  std::optional<Var> hidden_bias = std::nullopt;
  std::optional<Var> projection = std::nullopt;
};

/// Computes one time step. The state is the hidden vector, and for an LSTM the cell vector too.
Vars advance(Cell cell, const Weights& weights, Var from_input, const Vars& state) {
  const Var from_hidden = linear(state.at(0), weights.hidden, weights.hidden_bias);
  const int64_t size = from_input.size(-1) / (cell == Cell::Lstm ? 4 : 3);
  const auto part = [&](Var gates, int64_t index) { return narrow(gates, -1, index * size, size); };
  if (cell == Cell::Gru) {
    const Var reset = sigmoid(part(from_input, 0) + part(from_hidden, 0));
    const Var update = sigmoid(part(from_input, 1) + part(from_hidden, 1));
    const Var candidate = tanh(part(from_input, 2) + reset * part(from_hidden, 2));
    return {candidate + update * (state[0] - candidate)};
  }
  const Var gates = from_input + from_hidden;
  if (cell != Cell::Lstm) return {cell == Cell::Tanh ? tanh(gates) : relu(gates)};
  const Var memory = sigmoid(part(gates, 1)) * state.at(1) + sigmoid(part(gates, 0)) * tanh(part(gates, 2));
  const Var hidden = sigmoid(part(gates, 3)) * tanh(memory);
  return {weights.projection ? linear(hidden, *weights.projection, std::nullopt) : hidden, memory};
}

/// x is [step, batch, features]. Leaves the last state in `state`.
Var run_direction(Cell cell, const Weights& weights, Var x, bool backwards, Vars& state) {
  const Var from_input = linear(x, weights.input, weights.input_bias);
  Vars outputs;
  for (int64_t step = 0; step < x.size(0); ++step) {
    state = advance(cell, weights, select(from_input, 0, backwards ? x.size(0) - 1 - step : step), state);
    outputs.push_back(state[0]);
  }
  if (backwards) std::ranges::reverse(outputs);
  return stack(outputs, 0);
}

template <Cell kCell>
Results layers(Call& call) {
  if (call.has("batch_sizes")) fail("takes a packed sequence, whose shape depends on the values; pass a padded one");
  if (call.real("dropout") > 0 && call.flag("train"))
    fail("applies random dropout; call model.eval() before exporting");
  call.ignore({"train"});
  const int64_t directions = call.flag("bidirectional") ? 2 : 1;
  const int64_t count = call.integer("num_layers") * directions;
  const bool has_biases = call.flag("has_biases");
  const Vars parameters = call.tensors("params");
  const Vars first_states = call.tensors("hx");
  const int64_t group = std::ssize(parameters) / std::max<int64_t>(count, 1);
  const auto swap_batch_and_time = [&](Var x) { return call.flag("batch_first") ? swap_axes(x, 0, 1) : x; };

  Var x = swap_batch_and_time(call.self());
  std::vector<Vars> last_states(first_states.size());
  Vars sides;
  for (int64_t index = 0; index < count; ++index) {
    const auto parameter = [&](int64_t i) { return parameters.at(index * group + i); };
    Weights weights = {parameter(0), parameter(1)};
    if (has_biases) weights = {parameter(0), parameter(1), parameter(2), parameter(3)};
    if (group % 2 == 1) weights.projection = parameter(group - 1);
    Vars state;
    for (const Var first : first_states) state.push_back(select(first, 0, index));
    sides.push_back(run_direction(kCell, weights, x, index % directions == 1, state));
    for (size_t i = 0; i < state.size(); ++i) last_states[i].push_back(state[i]);
    if (std::ssize(sides) == directions) x = concat(std::exchange(sides, {}), -1);
  }
  Vars results = {swap_batch_and_time(x)};
  for (const Vars& states : last_states) results.push_back(stack(states, 0));
  return results;
}

template <Cell kCell>
Results one_step(Call& call) {
  const Weights weights = {call.tensor("w_ih"), call.tensor("w_hh"), call.maybe_tensor("b_ih"),
                           call.maybe_tensor("b_hh")};
  return advance(kCell, weights, linear(call.self(), weights.input, weights.input_bias), call.tensors("hx"));
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"lstm", layers<Cell::Lstm>},
      {"gru", layers<Cell::Gru>},
      {"rnn_tanh", layers<Cell::Tanh>},
      {"rnn_relu", layers<Cell::Relu>},
      {"lstm_cell", one_step<Cell::Lstm>},
      {"gru_cell", one_step<Cell::Gru>},
      {"rnn_tanh_cell", one_step<Cell::Tanh>},
      {"rnn_relu_cell", one_step<Cell::Relu>},
  };
}

}  // namespace hexcast::aten
