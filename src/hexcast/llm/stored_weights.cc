#include "hexcast/llm/stored_weights.h"

#include "hexcast/llm/graph.h"

namespace hexcast::llm {
namespace {

Layout::Module stored_module(const Config& config, Role role) {
  for (const Layout::Module& module : config.layout.modules) {
    if (std::ranges::count(module.roles, role) > 0) return module;
  }
  return {config.module_of(role), {role}};
}

bool is_stored_transposed(const Config& config, const WeightId& id) {
  return config.layout.has_transposed_layers && is_in_block(id.role) && is_linear(id.role) && !id.is_bias;
}

int64_t rows_of_role(const Config& config, Role role, size_t layer) { return config.shape_of({role, layer})[0]; }

/// Whether the tensor belongs to a module directly, and so has no ".weight" in its name.
bool is_parameter(Role role) { return is_among(role, {Role::DecayBias, Role::DecayRates, Role::BlockScale}); }

Shape stored_shape(const Config& config, const WeightId& id) {
  const Layout::Module module = stored_module(config, id.role);
  Shape shape = with_item(config.shape_of(id), 0, 0);
  for (const Role role : module.roles) {
    if (rows_of_role(config, role, id.layer) % module.groups != 0)
      fail("the rows of {} do not divide into its {} groups", module.name, module.groups);
    shape[0] += rows_of_role(config, role, id.layer);
  }
  if (is_stored_transposed(config, id)) std::ranges::reverse(shape);
  return shape;
}

Tensor part_of_fused(const Tensor& fused, const Config& config, const WeightId& id) {
  const Layout::Module module = stored_module(config, id.role);
  const int64_t row_size = fused.size() / fused.shape()[0];
  const auto size_in_group = [&](Role role) { return rows_of_role(config, role, id.layer) / module.groups * row_size; };
  int64_t offset = 0;
  for (auto role = module.roles.begin(); *role != id.role; ++role) offset += size_in_group(*role);
  Tensor part(DType::F32, config.shape_of(id));
  for (int64_t group = 0; group < module.groups; ++group) {
    std::copy_n(&fused.values<float>()[group * fused.size() / module.groups + offset], size_in_group(id.role),
                &part.mutable_values<float>()[group * size_in_group(id.role)]);
  }
  return part;
}

/// The tensors that hold one layer of all experts. The hub's files have one for each expert, and transformers may also
/// save them stacked, with the gate's rows before those of the up projection.
struct StoredExperts {
  StoredExperts(const Checkpoint& checkpoint, const Config& config, const WeightId& id) {
    const int64_t count = config.experts.count;
    const int64_t width = config.experts.width;
    const bool is_down = id.role == Role::Down;
    const std::string stem = format("layers.{}.mlp.experts.", id.layer);
    names = {stem + (is_down ? "down_proj" : "gate_up_proj")};
    shape = is_down ? Shape{count, config.width, width} : Shape{count, 2 * width, config.width};
    if (checkpoint.tensors.contains(names[0])) return;
    const std::string module = replaced(config.module_of(id.role), "mlp.", "");
    names.clear();
    for (int64_t expert = 0; expert < count; ++expert) names.push_back(format("{}{}.{}.weight", stem, expert, module));
    shape = is_down ? Shape{config.width, width} : Shape{width, config.width};
  }

  std::vector<std::string> names;
  Shape shape;
};

Tensor read_experts(const Checkpoint& checkpoint, const Config& config, const WeightId& id) {
  const StoredExperts stored(checkpoint, config, id);
  const int64_t count = config.experts.count;
  const int64_t size = config.experts.width * config.width;
  const bool is_stacked = stored.shape.size() == 3;
  const Tensor stacked = is_stacked ? checkpoint.floats(stored.names[0]) : Tensor();
  Tensor all(DType::F32, config.shape_of(id));
  for (int64_t expert = 0; expert < count; ++expert) {
    const Tensor source = is_stacked ? stacked : checkpoint.floats(stored.names[expert]);
    const int64_t first = is_stacked ? expert * stacked.size() / count + (id.role == Role::Up ? size : 0) : 0;
    std::copy_n(&source.values<float>()[first], size, &all.mutable_values<float>()[expert * size]);
  }
  if (id.role != Role::Down) return all;
  return all.reshaped({count, config.width, config.experts.width}).transposed({1, 0, 2}).reshaped(all.shape());
}

void require_tensor(const Checkpoint& checkpoint, const std::string& name, const Shape& shape) {
  const auto stored = checkpoint.tensors.find(name);
  if (stored == checkpoint.tensors.end()) fail("the checkpoint lacks the tensor {}", name);
  if (stored->second.shape() != shape) {
    fail("the checkpoint's {} has shape {}, but its configuration implies {}", name, to_string(stored->second.shape()),
         to_string(shape));
  }
}

}  // namespace

std::string stored_name(const Checkpoint& checkpoint, const Layout& layout, const std::string& name) {
  const std::string bare = name.starts_with(layout.prefix) ? name.substr(layout.prefix.size()) : name;
  return checkpoint.tensors.contains(layout.prefix + bare) ? layout.prefix + bare : bare;
}

std::string stored_name(const Checkpoint& checkpoint, const Config& config, const WeightId& id) {
  const std::string block = is_in_block(id.role) ? format("{}.{}.", config.layout.blocks, id.layer) : "";
  std::string own = block + stored_module(config, id.role).name;
  if (!is_parameter(id.role)) own += id.is_bias ? ".bias" : ".weight";
  std::string name = stored_name(checkpoint, config.layout, own);
  const bool is_tied = id == WeightId{Role::Head} && config.ties_embeddings && !checkpoint.tensors.contains(name);
  return is_tied ? stored_name(checkpoint, config, {Role::Embedding}) : name;
}

std::optional<Tensor> read_weight(const Checkpoint& checkpoint, const Config& config, const WeightId& id) {
  if (config.is_of_experts(id) && !id.is_bias) return read_experts(checkpoint, config, id);
  const std::string name = stored_name(checkpoint, config, id);
  if (!checkpoint.tensors.contains(name)) return std::nullopt;
  Tensor tensor = checkpoint.floats(name);
  if (is_stored_transposed(config, id)) tensor = tensor.transposed({1, 0});
  return tensor.shape() == config.shape_of(id) ? tensor : part_of_fused(tensor, config, id);
}

void check_tensors(const Checkpoint& checkpoint, const Config& config) {
  std::set<std::string> used;
  const auto check = [&](const WeightId& id) {
    if (config.is_of_experts(id) && !id.is_bias) {
      const StoredExperts stored(checkpoint, config, id);
      for (const std::string& name : stored.names) require_tensor(checkpoint, name, stored.shape);
      used.insert(stored.names.begin(), stored.names.end());
      return;
    }
    const std::string name = stored_name(checkpoint, config, id);
    const bool is_optional = id.is_bias && !is_stream_norm(id.role);
    if (is_optional && !checkpoint.tensors.contains(name)) return;
    require_tensor(checkpoint, name, stored_shape(config, id));
    // transformers would drop such a bias, though the model may have been trained with it.
    if (is_optional && !config.biased_layers.contains(id.role))
      fail("the checkpoint has {}, but its model_type and keys such as attention_bias give that layer no bias", name);
    used.insert(name);
  };
  const Weights checked = [&](const WeightId& id, const Shape& shape) {
    if (!table_scaled_by(id.role)) check(id);
    if (config.has_layer_norms && is_stream_norm(id.role)) check({id.role, id.layer, true});
    return weights_without_data(config)(id, shape);
  };
  whole_graph(config, checked, {1, 1});
  // Gemma 4's files hold these for all blocks, and transformers ignores them too.
  for (size_t layer = 0; layer < config.blocks.size(); ++layer) {
    if (!config.blocks[layer].kv_source) continue;
    for (const Role role : {Role::Key, Role::Value, Role::KeyNorm})
      used.insert(stored_name(checkpoint, config, {role, layer}));
  }

  for (const auto& entry : checkpoint.tensors) {
    const std::string& name = entry.first;
    const auto is_its_ending = [&](const std::string& ending) { return name.ends_with(ending); };
    if (std::ranges::any_of(config.layout.buffers, is_its_ending)) continue;
    if (config.has_images && is_of_vision_encoder(name)) continue;
    if (!used.contains(name)) fail("the checkpoint has a tensor {}, which no model that hexcast implements has", name);
  }
}

}  // namespace hexcast::llm
