#include "hexcast/llm/weights.h"

#include <cmath>
#include <numeric>

#include "hexcast/llm/rotation.h"
#include "hexcast/llm/stored_weights.h"
#include "hexcast/quant/weights.h"

namespace hexcast::llm {
namespace {

template <class Change>
void for_each_row(Tensor& matrix, const Change& change) {
  const int64_t width = matrix.shape().back();
  for (int64_t first = 0; first < matrix.size(); first += width)
    change(matrix.mutable_values<float>().subspan(first, width));
}

/// Scales each row to magnitude 1, and returns the factors that restore the rows.
Tensor normalize_rows(Tensor& table) {
  std::vector<float> scales;
  for_each_row(table, [&](std::span<float> row) {
    const float magnitude = scales.emplace_back(ir::range_of(row).magnitude());
    for (float& value : row) value = magnitude > 0 ? value / magnitude : 0;
  });
  return Tensor::of({std::ssize(scales), 1}, scales);
}

void subtract_row_means(Tensor& matrix) {
  for_each_row(matrix, [](std::span<float> row) {
    const double mean = std::reduce(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
    for (float& value : row) value -= static_cast<float>(mean);
  });
}

/// Moves the rows of each head from RoPE's pairs of neighbours to its two halves.
Tensor deinterleaved(const Tensor& tensor, int64_t head_size, int64_t pairs) {
  Tensor result = tensor.clone();
  const int64_t row_size = tensor.size() / tensor.shape()[0];
  for (int64_t head = 0; head < tensor.shape()[0]; head += head_size) {
    for (int64_t i = 0; i < 2 * pairs; ++i) {
      std::copy_n(&tensor.values<float>()[(head + i) * row_size], row_size,
                  &result.mutable_values<float>()[(head + i % 2 * pairs + i / 2) * row_size]);
    }
  }
  return result;
}

class FloatWeights {
 public:
  FloatWeights(const Checkpoint& checkpoint, const Config& config, bool rotated)
      : checkpoint_(checkpoint), config_(config), rotated_(rotated), stream_(config.width), head_(config.head_size) {}

  std::optional<ir::Value> operator()(WeightId id, const Shape& shape) const {
    const bool wants_scales = id.role == Role::EmbeddingScales;
    if (wants_scales) id.role = Role::Embedding;
    std::optional<Tensor> tensor = config_.has_layer_norms ? for_rms_norms(id) : stored(id);
    if (!tensor) return std::nullopt;
    if (const auto factor = static_cast<float>(factor_for(id.role)); factor != 1) {
      for (float& value : tensor->mutable_values<float>()) value *= factor;
    }
    if (config_.has_interleaved_rope && gets_rope(id.role) && config_.blocks[id.layer].rope) {
      const Rope& rope = config_.ropes[*config_.blocks[id.layer].rope];
      tensor = deinterleaved(*tensor, config_.head_size, std::ssize(rope.frequencies));
    }
    if (rotated_) rotate(id, *tensor);
    if (id.role == Role::Embedding) {
      const Tensor scales = normalize_rows(*tensor);
      if (wants_scales) tensor = scales;
    }
    // The decoder uses only the positions of its context.
    if (id.role == Role::Positions)
      tensor = Tensor(DType::F32, shape, tensor->bytes().slice(0, bytes_for(DType::F32, shape)));
    return ir::Value{name_of(id, wants_scales), {DType::F32, shape}, tensor};
  }

 private:
  static bool gets_rope(Role role) {
    return role == Role::Query || role == Role::Key || role == Role::QueryNorm || role == Role::KeyNorm;
  }

  static bool is_table(Role role) { return role == Role::Embedding || role == Role::Positions; }

  std::string name_of(const WeightId& id, bool is_scales) const {
    const std::string block = is_in_block(id.role) ? format("layers_{}_", id.layer) : "";
    const char* kind = id.is_bias ? "_bias" : "_weight";
    return block + replaced(config_.module_of(id.role), ".", "_") + (is_scales ? "_scales" : kind);
  }

  std::optional<Tensor> stored(const WeightId& id) const {
    std::optional<Tensor> tensor = read_weight(checkpoint_, config_, id);
    if (!is_linear(id.role) && !is_table(id.role) && !id.is_bias) {
      for (float& gain : tensor.value().mutable_values<float>()) gain += config_.gain_offset;
    }
    return tensor;
  }

  Role norm_before(Role layer) const {
    if (layer == Role::Head) return Role::FinalNorm;
    const bool is_of_mlp = layer == Role::Gate || layer == Role::Up;
    return is_of_mlp && !config_.has_parallel_branches ? Role::MlpNorm : Role::AttentionNorm;
  }

  /// A layer norm is an RMSNorm if all that is added to the residual stream has a mean of 0. Its bias then moves into
  /// the layers that read it (SliceGPT: Ashkboos and others, 2024).
  std::optional<Tensor> for_rms_norms(const WeightId& id) const {
    std::optional<Tensor> tensor = stored(id);
    if (reads_stream(id.role) && id.is_bias) {
      const Tensor shift = stored({norm_before(id.role), id.layer, true}).value();
      if (!tensor) tensor = Tensor::full(DType::F32, config_.shape_of(id), 0);
      float* bias = tensor->mutable_values<float>().data();
      Tensor weights = stored({id.role, id.layer}).value();
      for_each_row(weights, [&](std::span<float> row) {
        *bias++ += static_cast<float>(std::inner_product(row.begin(), row.end(), shift.values<float>().begin(), 0.0));
      });
    } else if (writes_stream(id.role) && !id.is_bias) {
      Tensor columns = tensor.value().transposed({1, 0});
      subtract_row_means(columns);
      tensor = columns.transposed({1, 0});
    } else if (tensor && (writes_stream(id.role) || is_table(id.role))) {
      subtract_row_means(*tensor);
    }
    return tensor;
  }

  double factor_for(Role role) const {
    if (role == Role::Embedding) return config_.embedding_scale;
    if (role == Role::Head) return config_.logit_scale / config_.logit_cap.value_or(1);
    if (role == (config_.has_qk_norms ? Role::QueryNorm : Role::Query))
      return config_.score_scale / config_.score_cap.value_or(1);
    const bool is_branch_norm = role == Role::AttentionBranchNorm || role == Role::MlpBranchNorm;
    return (config_.has_branch_norms ? is_branch_norm : writes_stream(role)) ? config_.branch_scale : 1;
  }

  /// Folds the Hadamard rotation into a weight. An RMSNorm commutes with the rotation once the norm's gain is folded
  /// into the layers that read its output.
  void rotate(const WeightId& id, Tensor& tensor) const {
    if (is_stream_norm(id.role)) {
      std::ranges::fill(tensor.mutable_values<float>(), 1);
    } else if (is_table(id.role)) {
      stream_.apply(tensor);
    } else if (writes_stream(id.role)) {
      if (id.role == Role::AttentionOutput && !id.is_bias) head_.apply(tensor);
      stream_.apply_to_columns(tensor);
    } else if (reads_stream(id.role) && !id.is_bias) {
      const Tensor gains = stored({norm_before(id.role), id.layer}).value();
      for_each_row(tensor, [&](std::span<float> row) {
        std::ranges::transform(row, gains.values<float>(), row.begin(), std::multiplies{});
      });
      stream_.apply(tensor);
    }
    if (id.role == Role::Value) head_.apply_to_columns(tensor);
  }

  const Checkpoint& checkpoint_;
  const Config& config_;
  bool rotated_;
  Rotation stream_;
  Rotation head_;
};

}  // namespace

Weights float_weights(const Checkpoint& checkpoint, const Config& config, bool rotated) {
  return FloatWeights(checkpoint, config, rotated);
}

Weights compact_weights(const Weights& floats) {
  return [floats](const WeightId& id, const Shape& shape) {
    std::optional<ir::Value> value = floats(id, shape);
    if (is_linear(id.role) && !id.is_bias) {
      value->type.encoding = quant::encode_weights(*value->data, 0, ir::kSigned8);
      value->data = quantize(*value->data, *value->type.encoding);
    }
    return value;
  };
}

Weights weights_without_data() {
  return [](const WeightId& id, const Shape& shape) {
    return id.is_bias ? std::nullopt : std::optional(ir::Value{"", {DType::F32, shape}, Tensor()});
  };
}

}  // namespace hexcast::llm
