#include "hexcast/formats/torch/tensor_file.h"

#include <array>
#include <cmath>
#include <utility>

#include "hexcast/base/error.h"

namespace hexcast::formats {
namespace {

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
  for (size_t i = 0; i < sequence.items.size(); ++i) values.push_back(sequence.at(i, Pickled::Kind::Integer).integer);
  return values;
}

Tensor rebuild_tensor(const ZipReader& zip, const std::string& function, const Pickled& arguments) {
  const Pickled& storage = arguments.at(0, Pickled::Kind::Persistent);
  const Pickled& type =
      function.ends_with("_v3") ? arguments.at(6, Pickled::Kind::Global) : storage.at(1, Pickled::Kind::Global);
  return Tensor::from_view(dtype_named(type.text), zip.read("data/" + storage.at(2, Pickled::Kind::Text).text),
                           integers_of(arguments.at(2, Pickled::Kind::Sequence)),
                           integers_of(arguments.at(3, Pickled::Kind::Sequence)),
                           arguments.at(1, Pickled::Kind::Integer).integer);
}

/// Returns the value of each float8 code. Only the type with five exponent bits has infinities.
std::array<float, 256> float8_values(int exponent_bits) {
  const int steps = 1 << (7 - exponent_bits);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int first_special = exponent_bits == 5 ? 124 : 127;
  std::array<float, 256> values = {};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code / steps;
    const float fraction = static_cast<float>(code % steps) / static_cast<float>(steps);
    values.at(code) = exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
    if (code >= first_special) values.at(code) = code == 124 ? INFINITY : NAN;
    values.at(code + 128) = -values.at(code);
  }
  return values;
}

/// A model's weights may have types that a sample may not: complex ones become pairs, and float8 becomes float32.
Tensor rebuild_weight(const ZipReader& zip, const Pickled& call) {
  const Pickled& storage = call.at(0, Pickled::Kind::Persistent);
  const std::string& type =
      (call.text.ends_with("_v3") ? call.at(6, Pickled::Kind::Global) : storage.at(1, Pickled::Kind::Global)).text;
  const auto view = [&](DType dtype, const auto& read) {
    return read(dtype, zip.read("data/" + storage.at(2, Pickled::Kind::Text).text),
                integers_of(call.at(2, Pickled::Kind::Sequence)), integers_of(call.at(3, Pickled::Kind::Sequence)),
                call.at(1, Pickled::Kind::Integer).integer);
  };
  if (type == "torch.ComplexFloatStorage") return view(DType::F32, pairs_from_view);
  if (type == "torch.ComplexDoubleStorage") return view(DType::F64, pairs_from_view);
  if (type != "torch.float8_e4m3fn" && type != "torch.float8_e5m2") return rebuild_tensor(zip, call.text, call);
  return from_float8(view(DType::U8, Tensor::from_view), type == "torch.float8_e5m2" ? 5 : 4);
}

bool calls(const Pickled& object, std::string_view function) {
  return object.kind == Pickled::Kind::Call && object.text.starts_with(function);
}

/// Whether the object is a wrapper subclass, which has no data of its own, only other tensors as attributes.
bool is_wrapper(const Pickled& object) {
  return calls(object, "torch._tensor._rebuild_from_type_v2") &&
         object.at(0, Pickled::Kind::Global).text == "torch._utils._rebuild_wrapper_subclass";
}

/// Adds a plain tensor, or the inner tensors of a subclass. It returns false for any other object.
bool add_weights(const ZipReader& zip, const Pickled& object, const std::string& name,
                 std::map<std::string, Tensor>& weights, int& budget) {
  // The budget ends the recursion, as a pickle can contain itself.
  if (--budget < 0) fail("has too many inner tensors");
  if (calls(object, "torch._utils._rebuild_parameter"))
    return add_weights(zip, object.at(0, Pickled::Kind::Call), name, weights, budget);
  if (calls(object, "torch._utils._rebuild_tensor_v")) {
    weights[name] = rebuild_weight(zip, object);
    return true;
  }
  if (!is_wrapper(object)) return false;
  const Pickled& state = object.at(3, Pickled::Kind::Dict);
  for (size_t i = 0; i + 1 < state.items.size(); i += 2)
    add_weights(zip, *state.items[i + 1], format("{}.{}", name, state.at(i, Pickled::Kind::Text).text), weights,
                budget);
  return true;
}

constexpr int kMostAttributes = 200;

class TensorFinder {
 public:
  explicit TensorFinder(const ZipReader& zip) : zip_(zip) {}

  Record find(const Pickled& root) {
    visit(root, "", 0);
    return std::exchange(found_, {});
  }

 private:
  void visit(const Pickled& object, const std::string& name, int depth) {
    // The limits are needed because a pickle can contain itself, or one list any number of times.
    constexpr int kDeepest = 32;
    constexpr int64_t kMostObjects = 1'000'000;
    if (depth > kDeepest) fail("nests more than {} levels deep", kDeepest);
    if (++visited_ > kMostObjects)
      fail("holds more than {} objects; save a tensor, not a list of numbers", kMostObjects);

    const std::string function = object.kind == Pickled::Kind::Call ? object.text : "";
    if (function.starts_with("torch._utils._rebuild_tensor_v")) {
      found_.push_back({name, rebuild_tensor(zip_, function, object)});
    } else if (function == "torch._tensor._rebuild_from_type_v2") {
      found_.push_back({name, rebuild_tensor(zip_, object.at(0, Pickled::Kind::Global).text,
                                             object.at(2, Pickled::Kind::Sequence))});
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
    int budget = kMostAttributes;
    if (add_weights(zip, *dict.items[i + 1], dict.at(i, Pickled::Kind::Text).text, tensors, budget)) continue;
    const Record found = finder.find(*dict.items[i + 1]);
    if (found.size() != 1) fail("its entry {} is not one tensor", dict.items[i]->text);
    tensors[dict.at(i, Pickled::Kind::Text).text] = found.front().tensor;
  }
  return tensors;
}

std::map<std::string, Tensor> read_subclass(const Bytes& file, const std::string& name) {
  std::map<std::string, Tensor> weights;
  if (is_zip(file)) {
    const ZipReader zip(file);
    int budget = kMostAttributes;
    add_weights(zip, Pickle(pickle_in(zip)).root(), name, weights, budget);
  }
  if (weights.empty()) fail("is a pickled object, and hexcast never runs code from a file; use a plain tensor");
  return weights;
}

Tensor pairs_from_view(DType part, const Bytes& storage, const Shape& shape, const Ints& strides, int64_t offset) {
  // element_count refuses negative numbers and overflows.
  const auto doubled = [](int64_t count) { return element_count({count, 2}); };
  Ints steps;
  for (const int64_t stride : strides) steps.push_back(doubled(stride));
  return Tensor::from_view(part, storage, joined(shape, {2}), joined(steps, {1}), doubled(offset));
}

Tensor from_float8(const Tensor& codes, int exponent_bits) {
  const std::array<float, 256> values = float8_values(exponent_bits);
  Tensor reals(DType::F32, codes.shape());
  std::ranges::transform(codes.values<uint8_t>(), reals.mutable_values<float>().begin(),
                         [&](uint8_t code) { return values.at(code); });
  return reals;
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
