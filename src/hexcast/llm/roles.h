#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hexcast::llm {

/// What a module of a decoder does, whatever a checkpoint calls it.
enum class Role : uint8_t {
  Embedding,
  /// Each row of the embedding table is normalized, so that one encoding suits all rows. This column holds the scales
  /// that restore the rows.
  EmbeddingScales,
  Positions,
  // The per-layer embeddings, which have a scale for each token and block
  PerLayerEmbedding,
  PerLayerScales,
  PerLayerProjection,
  PerLayerNorm,

  /// The norm before a block's token mixer, even if that is recurrent.
  AttentionNorm,
  Query,
  Key,
  Value,
  QueryNorm,
  KeyNorm,
  AttentionGate,
  AttentionOutput,
  // A recurrent token mixer. A short convolution has only the first three.
  MixerInput,
  Convolution,
  MixerOutput,
  MixerGate,
  MixerStrength,
  MixerDecay,
  DecayBias,
  DecayRates,
  MixerNorm,
  AttentionBranchNorm,
  // The MLP. The layers of a mixture of experts have the channels of all experts, one after the other.
  MlpNorm,
  Router,
  Gate,
  Up,
  Down,
  MlpBranchNorm,
  // The branch that adds a block's per-layer embedding
  PerLayerGate,
  PerLayerOutput,
  PerLayerBranchNorm,
  BlockScale,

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

inline bool is_among(Role role, std::initializer_list<Role> roles) { return std::ranges::count(roles, role) > 0; }

inline bool is_in_block(Role role) { return role >= Role::AttentionNorm && role <= Role::BlockScale; }

inline bool is_of_mlp(Role role) { return role >= Role::MlpNorm && role <= Role::MlpBranchNorm; }

/// Whether it is a linear layer that reads the residual stream, through a norm.
inline bool reads_stream(Role role) {
  using enum Role;
  return is_among(role, {Query, Key, Value, AttentionGate, MixerInput, MixerGate, MixerStrength, MixerDecay, Router,
                         Gate, Up, Head});
}

/// Whether it is the last linear layer of a token mixer or an MLP, whose result is added to the residual stream.
inline bool writes_stream(Role role) { return is_among(role, {Role::AttentionOutput, Role::MixerOutput, Role::Down}); }

inline bool is_linear(Role role) {
  using enum Role;
  return reads_stream(role) || writes_stream(role) ||
         is_among(role, {PerLayerProjection, PerLayerGate, PerLayerOutput});
}

/// Whether it is a norm between the residual stream and the layers that read it.
inline bool is_stream_norm(Role role) { return is_among(role, {Role::AttentionNorm, Role::MlpNorm, Role::FinalNorm}); }

inline bool is_branch_norm(Role role) {
  return is_among(role, {Role::AttentionBranchNorm, Role::MlpBranchNorm, Role::PerLayerBranchNorm});
}

/// Returns the table that these are the scales of, or nothing for another role.
inline std::optional<Role> table_scaled_by(Role role) {
  if (role == Role::EmbeddingScales) return Role::Embedding;
  return role == Role::PerLayerScales ? std::optional(Role::PerLayerEmbedding) : std::nullopt;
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
