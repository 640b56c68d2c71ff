#include "hexcast/formats/torch/tensor_file.h"

#include <array>
#include <utility>

#include "hexcast/base/error.h"

namespace hexcast::formats {
namespace {

using Kind = Pickled::Kind;

/// Newer types, such as uint16, have no storage class and are named by their dtype instead.
constexpr std::array<std::pair<DType, std::string_view>, 10> kStorageClasses = {{
    {DType::Bool, "BoolStorage"},
    {DType::U8, "ByteStorage"},
    {DType::I8, "CharStorage"},
    {DType::I16, "ShortStorage"},
    {DType::I32, "IntStorage"},
    {DType::I64, "LongStorage"},
    {DType::F16, "HalfStorage"},
    {DType::BF16, "BFloat16Storage"},
    {DType::F32, "FloatStorage"},
    {DType::F64, "DoubleStorage"},
}};

DType dtype_named(const std::string& global) {
  for (const auto& [dtype, storage] : kStorageClasses) {
    if (global == format("torch.{}", storage)) return dtype;
  }
  if (global == "torch.uint16") return DType::U16;
  fail("holds a tensor of {}, which hexcast cannot read; convert it to float32 or int64", global);
}

Ints integers_of(const Pickled& sequence) {
  Ints values;
  for (size_t i = 0; i < sequence.items.size(); ++i) values.push_back(sequence.at(i, Kind::Integer).integer);
  return values;
}

Tensor rebuild_tensor(const ZipReader& zip, const std::string& function, const Pickled& arguments) {
  const Pickled& storage = arguments.at(0, Kind::Persistent);
  const Pickled& type = function.ends_with("_v3") ? arguments.at(6, Kind::Global) : storage.at(1, Kind::Global);
  return Tensor::from_view(dtype_named(type.text), zip.read("data/" + storage.at(2, Kind::Text).text),
                           integers_of(arguments.at(2, Kind::Sequence)), integers_of(arguments.at(3, Kind::Sequence)),
                           arguments.at(1, Kind::Integer).integer);
}

class TensorFinder {
 public:
  explicit TensorFinder(const ZipReader& zip) : zip_(zip) {}

  Record find(const Pickled& root) {
    visit(root, "", 0);
    return std::exchange(found_, {});
  }

 private:
  void visit(const Pickled& object, const std::string& name, int depth) {
    // A pickle can hold itself, or one list any number of times.
    constexpr int kDeepest = 32;
    constexpr int64_t kMostObjects = 1'000'000;
    if (depth > kDeepest) fail("nests more than {} levels deep", kDeepest);
    if (++visited_ > kMostObjects)
      fail("holds more than {} objects; save a tensor, and no list of numbers", kMostObjects);

    const std::string function = object.kind == Kind::Call ? object.text : "";
    if (function.starts_with("torch._utils._rebuild_tensor_v")) {
      found_.push_back({name, rebuild_tensor(zip_, function, object)});
    } else if (function == "torch._tensor._rebuild_from_type_v2") {
      found_.push_back({name, rebuild_tensor(zip_, object.at(0, Kind::Global).text, object.at(2, Kind::Sequence))});
    } else if (is_dict(object)) {
      for (size_t i = 0; i + 1 < object.items.size(); i += 2)
        visit(*object.items[i + 1], name + (name.empty() ? "" : "_") + object.items[i]->text, depth + 1);
    } else if (function.empty() || function.starts_with("torch._utils._rebuild_parameter")) {
      for (const Pickled* item : object.items) visit(*item, name, depth + 1);
    } else {
      fail(
          "is a pickle that calls {}, and hexcast never runs code from a file; save plain, dense tensors, alone or in "
          "a tuple or dict",
          function);
    }
  }

  const ZipReader& zip_;
  Record found_;
  int64_t visited_ = 0;
};

Bytes as_zip(const Bytes& file) {
  if (!is_zip(file)) {
    fail("is not in the zip format of torch.save; save it again with PyTorch 1.6 or later, or as .npy");
  }
  return file;
}

Bytes pickle_in(const ZipReader& zip) {
  if (zip.contains("byteorder") && zip.read("byteorder").text() != "little") fail("was saved on a big-endian machine");
  return zip.read("data.pkl");
}

}  // namespace

std::map<std::string, Tensor> read_state_dict(const Bytes& file) {
  const ZipReader zip(as_zip(file));
  const Pickle pickle(pickle_in(zip));
  const Pickled& dict = pickle.root();
  if (!is_dict(dict)) fail("holds no dict of tensors");
  std::map<std::string, Tensor> tensors;
  TensorFinder finder(zip);
  for (size_t i = 0; i + 1 < dict.items.size(); i += 2) {
    const Record found = finder.find(*dict.items[i + 1]);
    if (found.size() != 1) fail("its entry {} is not one tensor", dict.items[i]->text);
    tensors[dict.at(i, Kind::Text).text] = found.front().tensor;
  }
  return tensors;
}

Record read_torch_record(const Bytes& file) {
  const ZipReader zip(as_zip(file));
  return TensorFinder(zip).find(Pickle(pickle_in(zip)).root());
}

Tensor read_torch_tensor(const Bytes& file) {
  const Record found = read_torch_record(file);
  if (found.size() != 1)
    fail("holds {}, but one is needed; save each in its own file", count_of(found.size(), "tensor"));
  return found.front().tensor;
}

void write_torch_tensor(const Path& path, const Tensor& tensor) {
  TorchWriter writer;
  writer.tensor(tensor);
  write_zip(path, "archive", writer.entries());
}

void TorchWriter::tensor(const Tensor& value) {
  const auto* storage = std::ranges::find(kStorageClasses, value.dtype(), &std::pair<DType, std::string_view>::first);
  const bool typed = storage != kStorageClasses.end();
  const std::string key = std::to_string(storages_.size());
  storages_.emplace_back("data/" + key, value.bytes());

  global("torch._utils", typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
  begin();
  begin();
  text("storage");
  global(typed ? "torch" : "torch.storage", typed ? storage->second : "UntypedStorage");
  text(key);
  text("cpu");
  integer(typed ? value.size() : static_cast<int64_t>(value.bytes().size()));
  end_tuple();
  persistent();
  integer(0);
  integers(value.shape());
  integers(dense_strides(value.shape()));
  boolean(false);
  global("collections", "OrderedDict");
  integers({});
  call();
  if (!typed) global("torch", name_of(value.dtype()));
  end_tuple();
  call();
}

void TorchWriter::integers(const Ints& values) {
  begin();
  for (const int64_t value : values) integer(value);
  end_tuple();
}

ZipEntries TorchWriter::entries() const {
  ZipEntries all = {{"data.pkl", finish()}, {"byteorder", Bytes::copy_of("little")}};
  all.insert(all.end(), storages_.begin(), storages_.end());
  all.emplace_back("version", Bytes::copy_of("3\n"));
  return all;
}

}  // namespace hexcast::formats
