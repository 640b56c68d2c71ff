#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hexcast::llm {

/// What a module of a decoder does, whatever a checkpoint calls it.
enum class Role : uint8_t {
  Embedding,
  /// Each row of the embedding table is normalized to magnitude 1, so that one encoding suits all rows. This column
  /// holds the scales that restore the rows.
  EmbeddingScales,
  Positions,
  AttentionNorm,
  Query,
  Key,
  Value,
  QueryNorm,
  KeyNorm,
  AttentionOutput,
  AttentionBranchNorm,
  MlpNorm,
  Gate,
  Up,
  Down,
  MlpBranchNorm,
  FinalNorm,
  Head,
};

/// One constant of a decoder.
struct WeightId {
  Role role;
  /// It is 0 for a role outside the blocks.
  size_t layer = 0;
  bool is_bias = false;

  auto operator<=>(const WeightId&) const = default;
};

inline bool is_in_block(Role role) { return role >= Role::AttentionNorm && role <= Role::MlpBranchNorm; }

/// Whether it is a linear layer that reads the residual stream, through a norm.
inline bool reads_stream(Role role) {
  using enum Role;
  return role == Query || role == Key || role == Value || role == Gate || role == Up || role == Head;
}

/// Whether it is a linear layer whose result is added to the residual stream.
inline bool writes_stream(Role role) { return role == Role::AttentionOutput || role == Role::Down; }

inline bool is_linear(Role role) { return reads_stream(role) || writes_stream(role); }

/// Whether it is a norm between the residual stream and the layers that read it.
inline bool is_stream_norm(Role role) {
  return role == Role::AttentionNorm || role == Role::MlpNorm || role == Role::FinalNorm;
}

/// Where a family's checkpoints keep their tensors, as far as that differs from Llama's.
struct Layout {
  struct Module {
    std::string name;
    /// A fused layer has the rows of several roles, one after the other.
    std::vector<Role> roles;
    /// With several groups, each group holds its share of each role's rows.
    int64_t groups = 1;
  };

  std::vector<Module> modules = {};
  /// The name of the list of blocks.
  std::string blocks = "layers";
  /// Some files have this before the names of their tensors.
  std::string prefix = {};
  /// Whether the linear layers of the blocks are [inputs, outputs], as transformers' Conv1D is.
  bool has_transposed_layers = false;
  /// The endings of the names of tensors that older files hold, and that are not weights.
  std::vector<std::string> buffers = {};
};

}  // namespace hexcast::llm
