#pragma once

#include <functional>

#include "hexcast/runtime/port.h"

namespace hexcast::generate {

/// A method whose ports are bound once. An LLM's inputs are tokens, one or two masks, positions, and each block's keys
/// and then values. Its outputs are logits, and the new keys and values. With recurrent blocks, the inputs go on with
/// the index of the last token that enters their state, and that state. The outputs then end with the new state.
struct Method {
  /// Runs the method once. The outputs are valid until its next step. Without `needs_logits`, the first may be empty.
  using Step = std::function<const Tensors&(bool needs_logits)>;

  std::vector<runtime::Port> inputs;
  std::vector<runtime::Port> outputs;
  /// Returns the step that reads these inputs in place.
  std::function<Step(const Tensors& inputs)> bind;
  /// False for a method so wide that computing its logits, as a prompt's last step must, would cost more than it saves.
  bool may_end_prompt = true;

  /// These four are for an LLM. The width is the number of tokens in one step.
  int64_t width() const { return element_count(inputs[0].shape); }
  int64_t context() const { return inputs[1].shape.back(); }
  int64_t cache_slots() const { return context() - width(); }
  int64_t vocabulary() const { return outputs[0].shape.back(); }
};

/// How many of a language model's inputs are of each kind.
struct PortCounts {
  /// The tokens, the masks and the positions.
  size_t leading = 0;
  size_t caches = 0;
  size_t states = 0;
};

/// Fails unless all methods have the ports of one language model, with so many masks.
PortCounts check_methods(const std::vector<Method>& methods, size_t mask_count);

}  // namespace hexcast::generate
