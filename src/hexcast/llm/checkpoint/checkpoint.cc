#include "hexcast/llm/checkpoint/checkpoint.h"

#include <xxhash.h>

#include <cmath>
#include <set>

#include "hexcast/kernels/gemm.h"
#include "hexcast/llm/config.h"

namespace hexcast::llm {
namespace {

void set_row_lengths(Tensor& matrix, const std::vector<float>& lengths) {
  const size_t columns = matrix.shape()[1];
  for (size_t i = 0; i < lengths.size(); ++i) {
    const std::span<float> row = matrix.mutable_values<float>().subspan(i * columns, columns);
    double squares = 0;
    for (const double value : row) squares += value * value;
    const auto factor = static_cast<float>(lengths[i] / std::sqrt(squares));
    for (float& value : row) value *= factor;
  }
}

std::set<Path> weight_files(const Path& folder) {
  const Path index = folder / "model.safetensors.index.json";
  if (exists(folder / "model.safetensors")) return {folder / "model.safetensors"};
  if (!exists(index)) {
    fail("{}: has no model.safetensors; save the model with transformers' save_pretrained", folder.string());
  }
  std::set<Path> files;
  for (const Json& entry : read_json(index).value("weight_map", Json::object())) {
    const Path name = with_json_context(index.string(), [&] { return entry.get<std::string>(); });
    if (name.is_absolute() || std::ranges::count(name, Path("..")) > 0)
      fail("{}: names {}, which lies outside its folder", index.string(), name.string());
    files.insert(folder / name);
  }
  return files;
}

Checkpoint open_weights(Source& source) {
  if (!source.checkpoint.empty()) return open_meta(source);
  if (source.model.empty())
    throw UsageError(format("name a model with {}, or Meta's files with {} and {}", spelled("artifact"),
                            spelled("checkpoint"), spelled("params")));
  const Path folder = find_model_folder(source.model);
  if (!looks_like_a_hub_name(source.model)) source.model = folder.string();
  return open_hugging_face(folder);
}

}  // namespace

Path find_model_folder(const std::string& model) {
  std::error_code ignored;
  if (is_directory(Path(model), ignored)) return canonical(Path(model));
  if (!looks_like_a_hub_name(model))
    fail("{}: is neither a folder nor a hub name such as HuggingFaceTB/SmolLM2-135M-Instruct", model);
  return fetch_from_hub(model);
}

bool looks_like_a_hub_name(const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  std::error_code ignored;
  return parts.size() == 2 && !parts[0].empty() && !parts[1].empty() && !text.starts_with('.') &&
         !is_directory(Path(parts[0]), ignored);
}

bool holds_a_model(const Path& folder) {
  std::error_code ignored;
  return exists(folder / "config.json", ignored) || exists(folder / "params.json", ignored) ||
         exists(folder / "adapter_config.json", ignored);
}

void refuse_unnamed_adapter(const Source& source) {
  const Path folder = source.model;
  std::error_code ignored;
  if (!folder.empty() && source.lora.empty() && exists(folder / "config.json", ignored) &&
      exists(folder / "adapter_config.json", ignored)) {
    fail(
        "{}: holds both a model and an adapter; name it with {} too, or move the adapter out if it is merged "
        "already",
        source.model, spelled("lora"));
  }
}

std::string plain_name(std::string name) {
  for (const std::string_view prefix : {"base_model.model.", "model.", "language_model.", "text_model.", "model."}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  // These are the encoders of other modalities, and Qwen3.5's head for multi-token prediction.
  for (const std::string_view foreign : {"vision_tower.", "multi_modal_projector.", "embed_vision.", "audio_tower.",
                                         "embed_audio.", "visual.", "mtp."}) {
    if (name.starts_with(foreign)) return "";
  }
  return name.ends_with("rotary_emb.inv_freq") ? "" : name;
}

Checkpoint open_hugging_face(const Path& folder) {
  if (!exists(folder / "config.json") && exists(folder / "adapter_config.json"))
    fail("{}: is an adapter; pass it with {}, and its base model with {}", folder.string(), spelled("lora"),
         spelled("artifact"));
  Checkpoint checkpoint = {{}, read_json(folder / "config.json"), folder / "tokenizer.json", {}};
  if (checkpoint.config.contains("quantization_config"))
    fail("{}: is quantized already (quantization_config); start from the float model", folder.string());
  for (const Path& file : weight_files(folder)) {
    for (const auto& [name, tensor] : formats::read_safetensors(file)) checkpoint.tensors[plain_name(name)] = tensor;
  }
  checkpoint.tensors.erase("");
  checkpoint.folder = absolute(folder);
  return checkpoint;
}

Checkpoint open_checkpoint(const Source& given) {
  Source source = given;
  for (Path* path : {&source.checkpoint, &source.params, &source.tokenizer, &source.lora}) {
    if (!path->empty()) *path = absolute(*path);
  }
  if (!source.lora.empty()) source.lora = weakly_canonical(source.lora);
  Checkpoint checkpoint = open_weights(source);
  checkpoint.source = source;
  if (const Path own = source.lora / "tokenizer.json"; !source.lora.empty() && exists(own))
    checkpoint.tokenizer_file = own;
  if (!source.tokenizer.empty()) checkpoint.tokenizer_file = source.tokenizer;
  if (!source.lora.empty()) add_adapter(source.lora, checkpoint);
  return checkpoint;
}

Tensor Checkpoint::floats(const std::string& name) const {
  Tensor result(DType::F32, tensors.at(name).shape());
  result.assign(tensors.at(name));
  tensors.at(name).bytes().release_pages();
  if (!adapters.contains(name)) return result;
  const Adapter& adapter = adapters.at(name);
  std::vector<float> up = adapter.up.to_vector<float>();
  for (float& value : up) value *= adapter.scale;
  const int64_t columns = result.shape()[1];
  kernels::PackedMatrix down(adapter.down.shape()[0], columns);
  down.pack(adapter.down.to_vector<float>().data(), columns, 1);
  float* sums = result.mutable_values<float>().data();
  kernels::gemm({up.data(), result.shape()[0]}, down, {.residual = sums}, sums, columns);
  if (adapter.magnitudes) set_row_lengths(result, adapter.magnitudes->to_vector<float>());
  return result;
}

generate::Language Checkpoint::read_language() const {
  generate::Language language = generate::read_language(tokenizer_file, folder, source.lora);
  if (has_images(config)) add_image_processor(*this, language);
  return language;
}

std::string Checkpoint::hash() const {
  uint64_t hash = 0;
  const auto add = [&](std::string_view bytes) { hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash); };
  for (const auto& [name, tensor] : tensors) {
    add(name);
    add(tensor.bytes().text());
    tensor.bytes().release_pages();
  }
  for (const auto& [name, adapter] : adapters) {
    add(format("{} {}", name, adapter.scale));
    add(adapter.up.bytes().text());
    add(adapter.down.bytes().text());
    if (adapter.magnitudes) add(adapter.magnitudes->bytes().text());
  }
  return format("{:016x}", hash);
}

}  // namespace hexcast::llm
