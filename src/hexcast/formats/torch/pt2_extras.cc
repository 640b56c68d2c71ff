#include "hexcast/formats/torch/pt2_extras.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/torch/tensor_file.h"

namespace hexcast::formats {
namespace {

Bytes entry_of(const InputFile& source, const std::string& name) {
  const Bytes file = bytes_of(source);
  if (!is_zip(file)) return {};
  return with_context(source.string(), [&] {
    const ZipReader zip(file);
    return zip.contains(name) ? zip.read(name) : Bytes();
  });
}

}  // namespace

Tensors read_pt2_example(const InputFile& source) {
  const Bytes saved = entry_of(source, "data/sample_inputs/model.pt");
  Tensors example;
  try {
    for (const Field& field : read_torch_record(saved)) example.push_back(field.tensor);
  } catch (const Error&) {
    return {};
  }
  return example;
}

std::string read_pt2_extra(const InputFile& source, const std::string& name) {
  return std::string(entry_of(source, "extra/" + name).text());
}

}  // namespace hexcast::formats
