#include "hexcast/formats/weights/safetensors.h"

#include "hexcast/base/json.h"

namespace hexcast::formats {
namespace {

const std::map<std::string, DType> kTypes = {{"F32", DType::F32}, {"F16", DType::F16}, {"BF16", DType::BF16},
                                             {"F64", DType::F64}, {"I64", DType::I64}, {"BOOL", DType::Bool}};

NamedTensors parse(const Bytes& file) {
  if (file.size() < 8 || file.read<uint64_t>(0) > file.size() - 8) fail("is not a safetensors file, or is cut short");
  const Bytes data = file.slice(8 + file.read<uint64_t>(0));
  // This avoids ordered_json, whose parse time is quadratic in the number of keys.
  const auto header = nlohmann::json::parse(shallow(file.slice(8, file.read<uint64_t>(0)).text()));
  NamedTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const std::string type = entry.at("dtype");
    if (!kTypes.contains(type))
      fail("{} holds {}; start from a checkpoint in float32, float16 or bfloat16", name, type);
    const Shape shape = entry.at("shape");
    const uint64_t begin = entry.at("data_offsets").at(0);
    const uint64_t end = entry.at("data_offsets").at(1);
    if (end > data.size()) fail("is cut short; download it again");
    if (end - begin != bytes_for(kTypes.at(type), shape)) fail("{} has the wrong size", name);
    tensors[name] = {kTypes.at(type), shape, data.slice(begin, end - begin)};
  }
  return tensors;
}

}  // namespace

NamedTensors read_safetensors(const Path& path) {
  const Bytes file = map_file(path);
  return with_json_context(path.string(), [&] { return parse(file); });
}

}  // namespace hexcast::formats
