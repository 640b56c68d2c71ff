#pragma once

#include "hexcast/llm/layers.h"

namespace hexcast::llm {

/// One block's keys [1, heads, size, slots] and values [1, heads, slots, size].
struct KeysAndValues {
  ir::Var keys;
  ir::Var values;
};

/// Returns the cosines and sines of each RoPE in turn, as [1, 1, tokens, head size].
ir::Vars rope_tables(Layers& layers, ir::Var positions);

/// Returns the new tokens' keys and values. `cos_and_sin` is empty for a block without RoPE.
KeysAndValues keys_and_values(Layers& layers, ir::Var x, const ir::Vars& cos_and_sin);

/// Puts the new tokens' keys and values after those of the KV cache.
KeysAndValues appended(Layers& layers, const KeysAndValues& cache, const KeysAndValues& fresh);

/// Returns the queries, as [1, heads, tokens, size].
ir::Var queries_of(Layers& layers, ir::Var x, const ir::Vars& cos_and_sin);

/// Returns attention's result, after its output layer. `x` is the input of its layers.
ir::Var attend(Layers& layers, ir::Var x, ir::Var queries, const KeysAndValues& all, ir::Var mask);

}  // namespace hexcast::llm
