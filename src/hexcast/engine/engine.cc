#include "hexcast/engine/engine.h"

#include <cmath>
#include <ranges>
#include <utility>

#include "hexcast/base/arena.h"
#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/parallel.h"
#include "hexcast/kernels/pointwise.h"

namespace hexcast::engine {
namespace {

void round_into(Tensor& to, const Tensor& from, const ir::Encoding& encoding) {
  const auto lowest = static_cast<float>(encoding.grid.min - encoding.zero_point());
  const auto highest = static_cast<float>(encoding.grid.max - encoding.zero_point());
  parallel_for(from.size(), grain_for(1), [&](int64_t begin, int64_t end) {
    kernels::round_to_grid(floats(from) + begin, end - begin, encoding.scale(), lowest, highest,
                           mutable_floats(to) + begin);
  });
}

}  // namespace

void round_to_encoding(Tensor& tensor, const ir::Encoding& encoding) { round_into(tensor, tensor, encoding); }

double work_of(const ir::Graph& graph) {
  double work = 0;
  for (const ir::Node& node : graph.nodes) {
    int64_t cost = 30;
    if (node.as<ir::MatMul>() != nullptr) cost += graph.type(node.inputs[0]).shape.back();
    if (node.as<ir::Conv>() != nullptr) {
      const Shape& weights = graph.type(node.inputs[1]).shape;
      cost += element_count(weights, 1, std::ssize(weights));
    }
    work += static_cast<double>(cost * element_count(graph.type(node.outputs[0]).shape)) + 1e5;
  }
  return work;
}

Engine::Engine(const ir::Graph& graph, const std::set<std::string>& watched, Halves halves, Weights weights)
    : inputs_(graph.inputs), outputs_(graph.outputs), state_(graph.initial_state) {
  for (const ir::Value& value : graph.values) {
    slots_.push_back({value.name, {}, value.type.encoding, watched.contains(value.name)});
  }
  for (const ir::Node& node : graph.nodes) {
    const bool is_half = halves == Halves::Rounded && node.placement == ir::Unit::Fp16;
    slots_[node.outputs[0]].is_half = is_half && graph.type(node.outputs[0]).dtype == DType::F32;
    slots_[node.outputs[0]].is_quotient = node.applies(ir::kDiv);
  }
  std::vector<Step> steps = plan_steps(graph, watched, weights);
  place_values(graph, steps);
  for (Step& step : steps) {
    BoundStep& bound = steps_.emplace_back(BoundStep{std::move(step), {}, {}});
    for (const ir::ValueId id : bound.step.inputs) bound.inputs.push_back(slots_[id].tensor);
    for (const ir::ValueId id : bound.step.outputs) bound.outputs.push_back(slots_[id].tensor);
  }
}

void Engine::place_values(const ir::Graph& graph, const std::vector<Step>& steps) {
  std::vector<Lifetime> buffers;
  std::vector<std::optional<size_t>> buffer_of(graph.values.size());
  const auto define = [&](ir::ValueId id, size_t step) {
    buffer_of[id] = buffers.size();
    buffers.push_back({bytes_for(graph.type(id).dtype, graph.type(id).shape), step, step});
  };
  const auto use = [&](ir::ValueId id, size_t step) {
    if (buffer_of[id]) {
      buffers[*buffer_of[id]].last_step = step;
    } else if (slots_[id].tensor.shape() == Shape{0}) {
      slots_[id].tensor = graph.values[id].reals();
    }
  };
  for (const ir::ValueId id : inputs_) define(id, 0);
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const ir::ValueId id : steps[i].inputs) use(id, i);
    if (!steps[i].kernel) {
      buffer_of[steps[i].outputs[0]] = buffer_of[steps[i].inputs[0]];
      continue;
    }
    for (const ir::ValueId id : steps[i].outputs) define(id, i);
  }
  for (const ir::ValueId id : outputs_) use(id, steps.size());

  const ArenaPlan plan = plan_arena(buffers);
  arena_ = Bytes::allocate(plan.size);
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto [size, first_step, last_step] = buffers[i];
    const Tensor bytes = {DType::U8, {static_cast<int64_t>(size)}, arena_.slice(plan.offsets[i], size)};
    buffers_.push_back({bytes, first_step, last_step});
  }
  for (ir::ValueId id = 0; id < slots_.size(); ++id) {
    if (!buffer_of[id]) continue;
    const ir::Type& type = graph.type(id);
    const Bytes place = arena_.slice(plan.offsets[*buffer_of[id]], bytes_for(type.dtype, type.shape));
    slots_[id].tensor = {type.dtype, type.shape, place};
  }
}

void Engine::settle(ir::ValueId id, bool needs_rounding, const Observer& observer) {
  Slot& slot = slots_[id];
  if (needs_rounding && slot.encoding) round_to_encoding(slot.tensor, *slot.encoding);
  if (needs_rounding && slot.is_half) slot.tensor.assign(ir::round_to_fp16(slot.tensor));
  // In fp16, a tiny epsilon in a divisor is 0. The NPU's 0 / 0 is 0, which is what the epsilon was for.
  if (slot.is_half && slot.is_quotient)
    std::ranges::replace_if(slot.tensor.mutable_values<float>(), [](float y) { return std::isnan(y); }, 0.0F);
  if (slot.is_watched && observer) observer(slot.name, slot.tensor);
}

void Engine::skip_steps_for(std::optional<size_t> output) {
  if (std::exchange(skipped_output_, output) == output) return;
  std::vector<bool> is_needed(slots_.size(), !output);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (i != output) is_needed[outputs_[i]] = true;
  }
  for (BoundStep& bound : std::views::reverse(steps_)) {
    bound.is_skipped = std::ranges::none_of(bound.step.outputs, [&](ir::ValueId id) { return is_needed[id]; });
    if (bound.is_skipped) continue;
    for (const ir::ValueId id : bound.step.inputs) is_needed[id] = true;
  }
}

Tensors Engine::run(const Tensors& inputs, const Observer& observer) {
  return run_all_but(std::nullopt, inputs, observer);
}

Engine Engine::with_own_arena() const {
  Engine copy = *this;
  copy.arena_ = Bytes::allocate(arena_.size());
  const auto move_over = [&](Tensor& tensor) {
    const Bytes& bytes = tensor.bytes();
    if (std::less_equal{}(arena_.data(), bytes.data()) && std::less{}(bytes.data(), arena_.data() + arena_.size()))
      tensor = {tensor.dtype(), tensor.shape(), copy.arena_.slice(bytes.data() - arena_.data(), bytes.size())};
  };
  for (Slot& slot : copy.slots_) move_over(slot.tensor);
  for (Buffer& buffer : copy.buffers_) move_over(buffer.bytes);
  for (BoundStep& bound : copy.steps_) {
    std::ranges::for_each(bound.inputs, move_over);
    std::ranges::for_each(bound.outputs, move_over);
  }
  return copy;
}

Tensors Engine::run_without(size_t output, const Tensors& inputs) { return run_all_but(output, inputs, nullptr); }

Tensors Engine::run_all_but(std::optional<size_t> skipped_output, const Tensors& inputs, const Observer& observer) {
  skip_steps_for(skipped_output);
  extremes_.reset();
  const size_t expected = inputs_.size() - state_.size();
  if (inputs.size() != expected) fail("the model takes {}, but got {}", count_of(expected, "input"), inputs.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& given = i < expected ? inputs[i] : state_[i - expected];
    Slot& slot = slots_[inputs_[i]];
    if (given.shape() != slot.tensor.shape()) {
      fail("the input {} must have shape {}, but has {}", slot.name, to_string(slot.tensor.shape()),
           to_string(given.shape()));
    }
    slot.encoding ? round_into(slot.tensor, given.to(DType::F32), *slot.encoding) : slot.tensor.assign(given);
    settle(inputs_[i], false, observer);
  }
  run_steps(0, observer);
  for (size_t i = 0; i < state_.size(); ++i)
    state_[i] = slots_[outputs_[outputs_.size() - state_.size() + i]].tensor.clone();
  return read_outputs();
}

void Engine::run_steps(size_t first, const Observer& observer) {
  for (current_ = first; current_ < steps_.size(); ++current_) {
    BoundStep& bound = steps_[current_];
    if (bound.is_skipped) continue;
    check_interrupt();
    if (layer_observer_ && bound.step.layer) layer_observer_(slots_[*bound.step.layer].name, bound.inputs.front());
    try {
      if (bound.step.kernel && bound.outputs.front().size() > 0) bound.step.kernel(bound.inputs, bound.outputs);
    } catch (const Error& error) {
      fail("{}: {}", bound.step.origin->describe(), error.what());
    }
    extremes_ = bound.step.watch ? bound.step.watch->take() : std::nullopt;
    for (const ir::ValueId id : bound.step.outputs) settle(id, bound.step.needs_rounding, observer);
  }
}

Tensors Engine::read_outputs() const {
  Tensors outputs;
  for (size_t i = 0; i < outputs_.size() - state_.size(); ++i)
    outputs.push_back(i == skipped_output_ ? Tensor() : slots_[outputs_[i]].tensor.clone());
  return outputs;
}

Tensors Engine::finish_with(const Tensor& result) {
  const size_t step = current_;
  const std::optional<kernels::Extremes> extremes = extremes_;
  std::vector<std::pair<Tensor, Tensor>> live_and_saved;
  for (const Buffer& buffer : buffers_) {
    if (buffer.first_step <= step && step <= buffer.last_step)
      live_and_saved.emplace_back(buffer.bytes, buffer.bytes.clone());
  }
  steps_.at(step).outputs.front().assign(result);
  run_steps(step + 1, nullptr);
  Tensors outputs = read_outputs();
  for (auto& [live, saved] : live_and_saved) live.assign(saved);
  current_ = step;
  extremes_ = extremes;
  return outputs;
}

Tensor Engine::recompute(const ir::Graph& other, const ir::Node& node) const {
  const BoundStep& bound = steps_.at(current_);
  Step step = {node.inputs, node.outputs, nullptr, node.origin};
  if (node.is_matmul_or_conv()) {
    prepare_product(other, node, {}, step);
  } else {
    step.kernel = prepare_kernel(other, node);
  }
  // Both steps list their non-constant inputs in the same order. One step may lack the bias, but that comes last.
  Tensors inputs;
  for (const ir::ValueId id : step.inputs)
    inputs.push_back(other.is_constant(id) ? other.values[id].reals() : bound.inputs.at(inputs.size()));
  Tensors outputs;
  for (const ir::Type& type : other.types(node.outputs)) outputs.emplace_back(type.dtype, type.shape);
  step.kernel(inputs, outputs);
  return outputs.front();
}

}  // namespace hexcast::engine
