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

int64_t rows_of_role(const Config& config, Role role) { return config.shape_of({role})[0]; }

Shape stored_shape(const Config& config, const WeightId& id) {
  const Layout::Module module = stored_module(config, id.role);
  Shape shape = with_item(config.shape_of(id), 0, 0);
  for (const Role role : module.roles) {
    if (rows_of_role(config, role) % module.groups != 0)
      fail("the rows of {} do not divide into its {} groups", module.name, module.groups);
    shape[0] += rows_of_role(config, role);
  }
  if (is_stored_transposed(config, id)) std::ranges::reverse(shape);
  return shape;
}

Tensor part_of_fused(const Tensor& fused, const Config& config, const WeightId& id) {
  const Layout::Module module = stored_module(config, id.role);
  const int64_t row_size = fused.size() / fused.shape()[0];
  const auto size_in_group = [&](Role role) { return rows_of_role(config, role) / module.groups * row_size; };
  int64_t offset = 0;
  for (auto role = module.roles.begin(); *role != id.role; ++role) offset += size_in_group(*role);
  Tensor part(DType::F32, config.shape_of(id));
  for (int64_t group = 0; group < module.groups; ++group) {
    std::copy_n(&fused.values<float>()[group * fused.size() / module.groups + offset], size_in_group(id.role),
                &part.mutable_values<float>()[group * size_in_group(id.role)]);
  }
  return part;
}

}  // namespace

std::string stored_name(const Checkpoint& checkpoint, const Layout& layout, const std::string& name) {
  const std::string bare = name.starts_with(layout.prefix) ? name.substr(layout.prefix.size()) : name;
  return checkpoint.tensors.contains(layout.prefix + bare) ? layout.prefix + bare : bare;
}

std::string stored_name(const Checkpoint& checkpoint, const Config& config, const WeightId& id) {
  const std::string block = is_in_block(id.role) ? format("{}.{}.", config.layout.blocks, id.layer) : "";
  const std::string own = block + stored_module(config, id.role).name + (id.is_bias ? ".bias" : ".weight");
  std::string name = stored_name(checkpoint, config.layout, own);
  const bool is_tied = id == WeightId{Role::Head} && config.ties_embeddings && !checkpoint.tensors.contains(name);
  return is_tied ? stored_name(checkpoint, config, {Role::Embedding}) : name;
}

std::optional<Tensor> read_weight(const Checkpoint& checkpoint, const Config& config, const WeightId& id) {
  const std::string name = stored_name(checkpoint, config, id);
  if (!checkpoint.tensors.contains(name)) return std::nullopt;
  Tensor tensor = checkpoint.floats(name);
  if (is_stored_transposed(config, id)) tensor = tensor.transposed({1, 0});
  return tensor.shape() == config.shape_of(id) ? tensor : part_of_fused(tensor, config, id);
}

void check_tensors(const Checkpoint& checkpoint, const Config& config) {
  std::set<std::string> used;
  const auto check = [&](const WeightId& id) {
    const std::string name = stored_name(checkpoint, config, id);
    const auto stored = checkpoint.tensors.find(name);
    const bool is_optional = id.is_bias && is_linear(id.role);
    if (stored == checkpoint.tensors.end()) {
      if (!is_optional) fail("the checkpoint lacks the tensor {}", name);
      return;
    }
    if (stored->second.shape() != stored_shape(config, id)) {
      fail("the checkpoint's {} has shape {}, but its configuration implies {}", name,
           to_string(stored->second.shape()), to_string(stored_shape(config, id)));
    }
    // transformers would drop such a bias, though the model may have been trained with it.
    if (is_optional && !config.biased_layers.contains(id.role))
      fail("the checkpoint has {}, but its model_type, attention_bias and mlp_bias give that layer no bias", name);
    used.insert(name);
  };
  const Weights checked = [&](const WeightId& id, const Shape& shape) {
    if (id.role != Role::EmbeddingScales) check(id);
    if (config.has_layer_norms && is_stream_norm(id.role)) check({id.role, id.layer, true});
    return weights_without_data()(id, shape);
  };
  whole_graph(config, checked, {1, 1});

  for (const auto& entry : checkpoint.tensors) {
    const std::string& name = entry.first;
    const auto is_its_ending = [&](const std::string& ending) { return name.ends_with(ending); };
    if (std::ranges::any_of(config.layout.buffers, is_its_ending)) continue;
    if (config.has_images && is_of_vision_encoder(name)) continue;
    if (!used.contains(name)) fail("the checkpoint has a tensor {}, which no model that hexcast implements has", name);
  }
}

}  // namespace hexcast::llm
