#include "hexcast/formats/torch/look_alikes.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/torch/pickle.h"
#include "hexcast/formats/torch/zip.h"

namespace hexcast::formats {
namespace {

constexpr std::string_view kExport = "torch.export.save(torch.export.export(model.eval(), inputs), \"model.pt2\")";

[[noreturn]] void fail_as_weights(std::string_view what) {
  fail("is {}, with weights but no graph; load it into its model, and then run {}", what, kExport);
}

[[noreturn]] void fail_as_other_zip(const Bytes& file) {
  const ZipReader zip(file);
  if (zip.contains("constants.pkl")) fail("is a TorchScript file; export the Python model instead, with {}", kExport);
  const auto is_compiled = [](const std::string& name) { return name.starts_with("data/aotinductor/"); };
  if (std::ranges::any_of(zip.names(), is_compiled))
    fail("is a package that AOTInductor compiled; save the exported program instead, with {}", kExport);
  if (!zip.contains("data.pkl")) fail("is a zip archive that holds no exported model; write one with {}", kExport);

  const Pickle pickle(zip.read("data.pkl"));
  if (is_dict(pickle.root())) fail_as_weights("a state dict or checkpoint from torch.save");
  if (pickle.root().text.starts_with("torch._utils._rebuild_"))
    fail("is a tensor from torch.save, not a model; samples go to {}", spelled("input_list"));
  fail("is an object that torch.save pickled; load it in PyTorch, and then run {}", kExport);
}

}  // namespace

void fail_as_no_pt2(const Bytes& file) {
  if (is_zip(file)) fail_as_other_zip(file);
  const std::string_view text = file.text();
  const auto has_at = [&](size_t offset, std::string_view mark) {
    return text.size() > offset && text.substr(offset).starts_with(mark);
  };
  if (text.empty()) fail("is empty; download or save it again");
  if (has_at(4, "ET12")) fail("is a compiled ExecuTorch program (.pte); start from the .pt2 that it came from");
  if (has_at(4, "TFL3")) fail("is a TensorFlow Lite model; hexcast needs a PyTorch one, from {}", kExport);
  if (has_at(8, "{\"")) fail_as_weights("a safetensors file");
  if (has_at(0, "\x80\x02") || has_at(0, "\x80\x04")) fail_as_weights("a pickle, such as an old checkpoint");
  if (trim(text.substr(0, 64)).starts_with('<'))
    fail("is a web page, probably from a failed download; download it again");
  fail("is not a .pt2 archive or an ONNX model; write a .pt2 with {}", kExport);
}

}  // namespace hexcast::formats
