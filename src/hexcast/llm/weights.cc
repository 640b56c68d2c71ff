#include "hexcast/llm/weights.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/pointwise.h"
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

bool is_on_cpu(const Config& config, Role role) {
  return config.has_tables_on_cpu && is_among(role, {Role::Embedding, Role::PerLayerEmbedding});
}

/// Calls `take(index, values, step)` for each run of `size` values in a table of any dtype. `step` is that of 8 bits.
template <class Take>
void for_each_run(const Tensor& table, int64_t size, const Take& take) {
  parallel_for(table.size() / size, grain_for(size), [&](int64_t begin, int64_t end) {
    Tensor run(DType::F32, {size});
    const size_t bytes = bytes_for(table.dtype(), {size});
    for (int64_t index = begin; index < end; ++index) {
      run.assign({table.dtype(), {size}, table.bytes().slice(index * bytes, bytes)});
      const kernels::Extremes extremes = kernels::find_extremes(run.values<float>(), ir::kInfinity);
      take(index, run.values<float>(), std::max({-extremes.min, extremes.max, 1e-30F}) / ir::kSigned8.max);
    }
    table.bytes().slice(begin * bytes, (end - begin) * bytes).release_pages();
  });
}

class FloatWeights {
 public:
  FloatWeights(const Checkpoint& checkpoint, const Config& config, bool rotated)
      : checkpoint_(checkpoint), config_(config), rotated_(rotated), stream_(config.width), head_(config.head_size) {}

  std::optional<ir::Value> operator()(WeightId id, const Shape& shape) const {
    const bool wants_scales = table_scaled_by(id.role).has_value();
    id.role = table_scaled_by(id.role).value_or(id.role);
    if (is_on_cpu(config_, id.role)) {
      const Tensor tensor = wants_scales ? Tensor::full(DType::F32, shape, factor_for(id.role)) : mapped_table(id);
      return ir::Value{name_of(id, wants_scales), {tensor.dtype(), shape}, tensor};
    }
    std::optional<Tensor> tensor = config_.has_layer_norms ? for_rms_norms(id) : stored(id);
    if (!tensor) return std::nullopt;
    if (const auto factor = static_cast<float>(factor_for(id.role)); factor != 1) {
      for (float& value : tensor->mutable_values<float>()) value *= factor;
    }
    if (config_.has_interleaved_rope && gets_rope(id.role) && config_.blocks[id.layer].rope) {
      const Rope& rope = config_.ropes[*config_.blocks[id.layer].rope];
      tensor = deinterleaved(*tensor, rope.head_size, std::ssize(rope.frequencies));
    }
    if (rotated_) rotate(id, *tensor);
    if (id.role == Role::Embedding) {
      const Tensor scales = normalize_rows(*tensor);
      if (wants_scales) tensor = scales;
    }
    // The decoder uses only the positions of its context.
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
    const bool has_offset =
        is_stream_norm(id.role) || is_branch_norm(id.role) || is_among(id.role, {Role::QueryNorm, Role::KeyNorm});
    if (has_offset && !id.is_bias) {
      for (float& gain : tensor.value().mutable_values<float>()) gain += config_.gain_offset;
    }
    if (id.role == Role::DecayRates) {
      for (float& rate : tensor.value().mutable_values<float>()) rate = -std::exp(rate);
    }
    return tensor;
  }

  /// Returns the table in the checkpoint's own dtype and memory, as its floats would take many gigabytes.
  Tensor mapped_table(const WeightId& id) const {
    const std::string name = stored_name(checkpoint_, config_, id);
    return checkpoint_.adapters.contains(name) ? checkpoint_.floats(name) : checkpoint_.tensors.at(name);
  }

  Role norm_before(Role layer) const {
    if (layer == Role::Head) return Role::FinalNorm;
    return is_of_mlp(layer) && !config_.has_parallel_branches ? Role::MlpNorm : Role::AttentionNorm;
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
    if (role == Role::Embedding) return config_.has_tables_on_cpu ? 1 : config_.embedding_scale;
    if (role == Role::PerLayerEmbedding) return std::sqrt(static_cast<double>(config_.per_layer_width) / 2);
    if (role == Role::PerLayerProjection) return 1 / std::sqrt(config_.width);
    if (role == Role::PerLayerNorm) return 1 / std::numbers::sqrt2;
    if (role == Role::Head) return config_.logit_scale / config_.logit_cap.value_or(1);
    if (role == (config_.has_qk_norms ? Role::QueryNorm : Role::Query))
      return config_.score_scale / config_.score_cap.value_or(1);
    return (config_.has_branch_norms ? is_branch_norm(role) : writes_stream(role)) ? config_.branch_scale : 1;
  }

  /// Folds the Hadamard rotation into a weight. An RMSNorm commutes with the rotation once the norm's gain is folded
  /// into the layers that read its output.
  void rotate(const WeightId& id, Tensor& tensor) const {
    // A gate between the values and the output layer multiplies each channel by itself.
    const bool rotates_values = !config_.has_attention_gate;
    if (is_stream_norm(id.role)) {
      std::ranges::fill(tensor.mutable_values<float>(), 1);
    } else if (is_table(id.role)) {
      stream_.apply(tensor);
    } else if (writes_stream(id.role)) {
      if (id.role == Role::AttentionOutput && !id.is_bias && rotates_values) head_.apply(tensor);
      stream_.apply_to_columns(tensor);
    } else if (reads_stream(id.role) && !id.is_bias) {
      const Tensor gains = stored({norm_before(id.role), id.layer}).value();
      for_each_row(tensor, [&](std::span<float> row) {
        std::ranges::transform(row, gains.values<float>(), row.begin(), std::multiplies{});
      });
      stream_.apply(tensor);
    }
    if (id.role == Role::Value && rotates_values) head_.apply_to_columns(tensor);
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

Weights with_byte_tables(const Config& config, const Weights& floats) {
  return [&config, floats](const WeightId& id, const Shape& shape) {
    const WeightId table_id = {table_scaled_by(id.role).value_or(id.role)};
    std::optional<ir::Value> value = floats(id, shape);
    if (!is_on_cpu(config, table_id.role)) return value;
    const int64_t size = table_id.role == Role::Embedding ? config.width : config.per_layer_width;
    if (id != table_id) {
      const std::span<float> scales = value->data->mutable_values<float>();
      for_each_run(*floats(table_id, config.shape_of(table_id))->data, size,
                   [&](int64_t index, std::span<const float>, float step) { scales[index] *= step; });
      return value;
    }
    Tensor levels(DType::I8, shape);
    for_each_run(*value->data, size, [&](int64_t index, std::span<const float> run, float step) {
      std::ranges::transform(run, &levels.mutable_values<int8_t>()[index * size],
                             [&](float each) { return static_cast<int8_t>(std::rint(each / step)); });
    });
    return std::optional(ir::Value{value->name, {DType::I8, shape}, levels});
  };
}

Weights weights_without_data(const Config& config) {
  return [&config](const WeightId& id, const Shape& shape) {
    const DType dtype = is_on_cpu(config, id.role) ? DType::I8 : DType::F32;
    return id.is_bias ? std::nullopt : std::optional(ir::Value{"", {dtype, shape}, Tensor()});
  };
}

}  // namespace hexcast::llm
