#pragma once

#include "hexcast/llm/layers.h"

// The token mixers that have a state in place of a KV cache: LFM2's short convolution and Qwen3.5's gated delta net.
// All between their linear layers is in fp16, as the heads of a state differ too much in size for one encoding.

namespace hexcast::llm {

struct StateVars {
  /// The index [1] of the last token that enters the state. Padding and draft tokens may follow it.
  ir::Var last_kept;
  /// The convolution's last inputs [streams, taps - 1, channels]. For a delta net, also the memory of each head,
  /// [streams * heads, key size, value size].
  ir::Vars tensors;
};

/// The shapes of one block's state. With several streams, a step has one token of each.
std::vector<Shape> state_shapes(const Config& config, int64_t streams);

/// Returns the mixer's result, after its output layer, and updates the state. Without a state, the text begins here.
ir::Var mix_recurrently(Layers& layers, ir::Var x, StateVars* state);

}  // namespace hexcast::llm
