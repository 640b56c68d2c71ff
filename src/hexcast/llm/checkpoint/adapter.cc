#include <cmath>

#include "hexcast/llm/checkpoint/checkpoint.h"

namespace hexcast::llm {
namespace {

constexpr std::string_view kDown = ".lora_A.weight";
constexpr std::string_view kUp = ".lora_B.weight";

void check_settings(const Json& config) {
  if (config.value("peft_type", "LORA") != "LORA") fail("is no LoRA adapter");
  for (const char* key :
       {"use_dora", "fan_in_fan_out", "alpha_pattern", "layer_replication", "alora_invocation_tokens"}) {
    const Json value = config.value(key, Json());
    if (!value.empty() && value != false) fail("sets {}, which hexcast does not implement; merge it with PEFT", key);
  }
}

void add_tensors(const Json& config, const formats::NamedTensors& tensors, Checkpoint& checkpoint) {
  for (const auto& [full_name, tensor] : tensors) {
    std::string name = replaced(plain_name(full_name), ".base_layer.", ".");
    if (name.empty() || name.ends_with(kUp)) continue;
    const bool is_pair = name.ends_with(kDown) && tensors.contains(replaced(full_name, kDown, kUp));
    if (is_pair) name = replaced(name, kDown, ".weight");
    // An adapter changes only one of two tied weights.
    if (name == "lm_head.weight" || name == "embed_tokens.weight")
      checkpoint.tensors.emplace("lm_head.weight", checkpoint.tensors["embed_tokens.weight"]);
    if (!checkpoint.tensors.contains(name)) fail("has {}, which matches no weight of the model", full_name);

    const Shape& shape = checkpoint.tensors[name].shape();
    if (!is_pair) {
      if (tensor.shape() != shape) fail("{} has another shape than the model's; merge it with PEFT", full_name);
      checkpoint.tensors[name] = tensor;
      continue;
    }
    const Tensor& up = tensors.at(replaced(full_name, kDown, kUp));
    const int64_t rank = tensor.rank() == 2 ? tensor.shape()[0] : 0;
    if (rank == 0 || shape.size() != 2 || tensor.shape()[1] != shape[1] || up.shape() != Shape{shape[0], rank})
      fail("{} does not fit the model's {}; it was made for another model", full_name, to_string(shape));
    const auto divisor = static_cast<float>(rank);
    const float scale =
        config.value("lora_alpha", 8.0F) / (config.value("use_rslora", false) ? std::sqrt(divisor) : divisor);
    checkpoint.adapters.emplace(name, Checkpoint::Adapter{up, tensor, scale});
  }
}

}  // namespace

void add_adapter(const Path& folder, Checkpoint& checkpoint) {
  const Json config = read_json(folder / "adapter_config.json");
  const formats::NamedTensors tensors = formats::read_safetensors(folder / "adapter_model.safetensors");
  with_json_context(folder.string(), [&] {
    check_settings(config);
    add_tensors(config, tensors, checkpoint);
  });
}

}  // namespace hexcast::llm
