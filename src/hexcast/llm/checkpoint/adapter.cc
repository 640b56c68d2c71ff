// A LoRA adapter of PEFT, as changes to a checkpoint.

#include <algorithm>

#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/llm/checkpoint/adapter_config.h"
#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/llm/stored_weights.h"

namespace hexcast::llm {
namespace {

constexpr const char* kHead = "lm_head.weight";

/// What an adapter holds for one module.
struct ModuleTensors {
  /// This weight and bias replace the module's own.
  std::optional<Tensor> weight;
  std::optional<Tensor> bias;
  std::optional<Tensor> lora_a;
  std::optional<Tensor> lora_b;
  std::optional<Tensor> lora_bias;
  /// DoRA's magnitude for each row.
  std::optional<Tensor> magnitudes;
  std::optional<Tensor> token_rows;
};

/// Maps the suffix of a tensor's name to its field. The first match wins.
const std::vector<std::pair<std::string, std::optional<Tensor> ModuleTensors::*>> kTensorRoles = {
    {".lora_A.weight", &ModuleTensors::lora_a},
    {".lora_B.weight", &ModuleTensors::lora_b},
    {".lora_B.bias", &ModuleTensors::lora_bias},
    {".lora_embedding_A", &ModuleTensors::lora_a},
    {".lora_embedding_B", &ModuleTensors::lora_b},
    {".lora_magnitude_vector", &ModuleTensors::magnitudes},
    {".lora_magnitude_vector.weight", &ModuleTensors::magnitudes},
    {".trainable_tokens_delta", &ModuleTensors::token_rows},
    {".weight", &ModuleTensors::weight},
    {".bias", &ModuleTensors::bias}};

formats::NamedTensors read_adapter_tensors(const Path& folder) {
  const Path pickled = folder / "adapter_model.bin";
  const Path safe = folder / "adapter_model.safetensors";
  if (exists(safe) || !exists(pickled)) return formats::read_safetensors(safe);
  const Bytes file = map_file(pickled);
  return with_context(pickled.string(), [&] { return formats::read_state_dict(file); });
}

std::map<std::string, ModuleTensors> group_by_module(const formats::NamedTensors& tensors) {
  std::map<std::string, ModuleTensors> modules;
  for (const auto& [full_name, tensor] : tensors) {
    if (plain_name(full_name).empty()) continue;
    std::string name = replaced(full_name, "base_model.model.", "");
    for (const char* wrapper : {".base_layer.", ".token_adapter."}) name = replaced(name, wrapper, ".");
    const auto role = std::ranges::find_if(kTensorRoles, [&](const auto& each) { return name.ends_with(each.first); });
    if (role == kTensorRoles.end()) fail("has {}, which matches no weight of the model", full_name);
    modules[name.substr(0, name.size() - role->first.size())].*(role->second) = tensor;
  }
  if (modules.empty()) fail("has no weights for the language model");
  return modules;
}

Tensor in_floats(const Tensor& tensor) { return tensor.to(DType::F32).clone(); }

class AdapterMerger {
 public:
  AdapterMerger(const AdapterConfig& config, Checkpoint& checkpoint)
      : config_(config),
        checkpoint_(checkpoint),
        model_(parse_config(checkpoint.config, 1)),
        table_(stored_name(checkpoint, model_, {Role::Embedding})),
        is_tied_(has_tied_head()) {}

  void merge(const std::map<std::string, ModuleTensors>& modules) {
    const Shape old_table = stored(table_).shape();
    // The embedding table is merged before the LM head, which may start as a copy of it.
    for (const bool is_head : {false, true}) {
      for (const auto& [module, tensors] : modules) {
        if ((plain_name(module) == "lm_head") == is_head) merge_module(module, tensors);
      }
    }
    if (stored(table_).shape() == old_table) return;
    if (checkpoint_.tensors.contains(kHead) && stored(kHead).shape() != stored(table_).shape())
      fail("changes the size of the vocabulary, but holds no lm_head of that size");
    Json& config = checkpoint_.config;
    (config.contains("text_config") ? config["text_config"] : config)["vocab_size"] = stored(table_).shape()[0];
  }

 private:
  /// Some files store a tied LM head too. If it differs from the embedding table, transformers leaves the two untied.
  bool has_tied_head() const {
    const formats::NamedTensors& tensors = checkpoint_.tensors;
    if (!model_.ties_embeddings || !tensors.contains(table_)) return false;
    return !tensors.contains(kHead) || tensors.at(kHead).bytes().text() == tensors.at(table_).bytes().text();
  }

  Tensor& stored(const std::string& name) {
    if (!checkpoint_.tensors.contains(name)) fail("changes {}, which the model does not have", name);
    return checkpoint_.tensors[name];
  }

  void merge_module(const std::string& module, const ModuleTensors& own) {
    const std::string name = stored_name(checkpoint_, model_.layout, plain_name(module) + ".weight");
    const std::string bias_name = stored_name(checkpoint_, model_.layout, plain_name(module) + ".bias");
    // Trained tokens reach both of two tied weights. Any other change reaches only one, unless a setting says so.
    const bool keeps_tie = name == table_ && !own.lora_a && (own.token_rows || config_.keeps_weights_tied());
    if (is_tied_ && (name == table_ || name == kHead) && !keeps_tie) {
      const bool shares_new_table = name == table_ && own.weight && own.lora_a;
      checkpoint_.tensors.emplace(kHead, shares_new_table ? *own.weight : stored(table_));
    }
    if (is_tied_ && keeps_tie) checkpoint_.tensors.erase(kHead);
    if (own.weight) replace(name, *own.weight);
    if (own.bias) replace(bias_name, *own.bias);
    if (own.token_rows) replace_rows(stored(name), *own.token_rows, config_.trained_tokens(module));
    if (!own.lora_a && !own.lora_b && !own.lora_bias && !own.magnitudes) return;

    const bool is_transposed = name != kHead && (name == table_ || model_.layout.has_transposed_layers);
    const Checkpoint::Adapter update = low_rank_update(module, own, stored(name).shape(), is_transposed);
    checkpoint_.adapters.emplace(name, update);
    if (own.lora_bias) add_to_bias(stored(bias_name), *own.lora_bias, update.scale);
  }

  void replace(const std::string& name, const Tensor& tensor) {
    const Shape& shape = stored(name).shape();
    // An adapter that adds tokens has a table and a head with more rows.
    const bool is_resized =
        (name == table_ || name == kHead) && tensor.rank() == 2 && shape.size() == 2 && tensor.shape()[1] == shape[1];
    if (tensor.shape() != shape && !is_resized)
      fail("its {} does not fit the model's {}; it was made for another model", name, to_string(shape));
    stored(name) = tensor;
  }

  static void replace_rows(Tensor& table, const Tensor& rows, const std::vector<int64_t>& tokens) {
    if (table.rank() != 2 || rows.shape() != Shape{std::ssize(tokens), table.shape()[1]})
      fail("its trained tokens do not fit its trainable_token_indices and the model");
    const int64_t width = table.shape()[1];
    const std::vector<float> values = rows.to_vector<float>();
    table = in_floats(table);
    for (int64_t i = 0; i < std::ssize(tokens); ++i) {
      if (tokens[i] < 0 || tokens[i] >= table.shape()[0])
        fail("has trained the token {}, which the model lacks; save it with save_embedding_layers=True", tokens[i]);
      std::copy_n(values.begin() + i * width, width, table.mutable_values<float>().begin() + tokens[i] * width);
    }
  }

  static void add_to_bias(Tensor& bias, const Tensor& change, float scale) {
    if (change.shape() != bias.shape()) fail("its lora_bias does not fit the model's bias");
    bias = in_floats(bias);
    const std::vector<float> values = change.to_vector<float>();
    for (size_t i = 0; i < values.size(); ++i) bias.mutable_values<float>()[i] += scale * values[i];
  }

  Checkpoint::Adapter low_rank_update(const std::string& module, const ModuleTensors& own, const Shape& shape,
                                      bool is_transposed) const {
    if (!own.lora_a || !own.lora_b || own.lora_a->rank() != 2 || own.lora_b->rank() != 2)
      fail("needs both lora_A and lora_B for {}, as matrices", module);
    // The update of an embedding or of a Conv1D is the transpose of a linear layer's.
    const Tensor up = is_transposed ? own.lora_a->transposed({1, 0}) : *own.lora_b;
    const Tensor down = is_transposed ? own.lora_b->transposed({1, 0}) : *own.lora_a;
    const int64_t rank = down.shape()[0];
    if (rank == 0 || shape.size() != 2 || down.shape()[1] != shape[1] || up.shape() != Shape{shape[0], rank})
      fail("its {} does not fit the model's {}; it was made for another model", module, to_string(shape));
    if (config_.uses_dora() && is_transposed)
      fail("hexcast does not implement use_dora for an embedding or a Conv1D; merge it with PEFT");
    if (config_.uses_dora() != own.magnitudes.has_value() || (own.magnitudes && own.magnitudes->size() != shape[0]))
      fail("its use_dora does not agree with its lora_magnitude_vector for {}", module);
    return {up, down, config_.scale_for(module, rank), own.magnitudes};
  }

  const AdapterConfig& config_;
  Checkpoint& checkpoint_;
  Config model_;
  /// The name of the embedding table.
  std::string table_;
  bool is_tied_;
};

}  // namespace

void add_adapter(const Path& folder, Checkpoint& checkpoint) {
  const Json json = read_json(folder / "adapter_config.json");
  const AdapterConfig config = with_json_context(folder.string(), [&] { return AdapterConfig(json); });
  const formats::NamedTensors tensors = read_adapter_tensors(folder);
  with_json_context(folder.string(), [&] { AdapterMerger(config, checkpoint).merge(group_by_module(tensors)); });
}

}  // namespace hexcast::llm
