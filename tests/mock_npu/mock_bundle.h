#pragma once

#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/qnn/graph.h"
#include "mock_npu.h"

namespace hexcast::mock {

/// The sizes of a language model, as far as its ports show them.
struct ModelShape {
  uint32_t layers;
  uint32_t kv_heads;
  uint32_t head_size;
  uint32_t vocabulary;
  uint32_t prefill_tokens;
  /// In ascending order.
  std::vector<uint32_t> contexts;
  bool has_rope = false;
};

/// One call of a method.
struct Step {
  int64_t width;
  int64_t context;
  Graph::Buffers inputs;
  Graph::Buffers outputs;
};

inline constexpr float kLogitScale = 1.0F / 1024;

/// The first tokens are the printable ASCII characters, from the space on. The others are made-up words.
std::string text_of_token(int32_t token);

/// A method that passes the graph's tensors to one delegate.
pte::Method method_for(const Graph& graph, const pte::QnnDelegate& delegate);

/// Writes a bundle whose binary is on the mock NPU. Its chat template ends each message with a semicolon.
void write_bundle(const Path& folder, const ModelShape& shape, const std::function<void(const Step&)>& compute);

}  // namespace hexcast::mock
