#include "hexcast/formats/samples/input_list.h"

#include <cmath>
#include <mutex>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/progress.h"
#include "hexcast/formats/samples/decode.h"
#include "hexcast/formats/samples/npy.h"
#include "hexcast/formats/samples/photos.h"
#include "hexcast/formats/torch/tensor_file.h"

namespace hexcast::formats {
namespace {

bool is_raw(const Path& path) { return path.extension() == ".raw" || path.extension() == ".bin"; }

Record read_record(const Bytes& file, const Path& path, const InputSpec& first, const Preprocessing& steps) {
  if (is_raw(path)) {
    if (first.has_any_rank || std::ranges::count(first.shape, -1) > 0)
      fail("has no shape, and the model leaves that of {} open; save the samples as .npy", first.name);
    const bool holds_reals = first.takes_reals && file.size() == element_count(first.shape) * sizeof(float);
    return {{"", {holds_reals ? DType::F32 : first.dtype, first.shape, file}}};
  }
  if (is_photo(file))
    return {{"", prepare_photo(decode_photo(file), steps, first.takes_reals ? DType::F32 : first.dtype, first.shape)}};
  if (is_npy(file)) return {{"", read_npy(file)}};
  if (is_npz(file)) return read_npz(file);
  if (!is_zip(file) && path.extension() != ".pt" && path.extension() != ".pth")
    fail("is not a .pt, .npy, .npz, .raw, JPEG or PNG file");
  return read_torch_record(file);
}

Record record_of(const SampleItem& item) {
  Record record;
  for (size_t i = 0; i < item.tensors.size(); ++i)
    record.push_back({i < item.names.size() ? item.names[i] : "", item.tensors[i]});
  return record;
}

void add_record(const Record& record, const std::vector<InputSpec>& inputs, Batch& batch) {
  const Tensors tensors = match_to_inputs(record, inputs);
  for (size_t input = 0; input < inputs.size(); ++input) batch.add(tensors[input], inputs[input]);
}

bool has_nan(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return false;
  const Tensor reals = tensor.to(DType::F32);
  return std::ranges::any_of(reals.values<float>(), [](float value) { return std::isnan(value); });
}

}  // namespace

struct InputList::Recent {
  std::mutex mutex;
  size_t entry = SIZE_MAX;
  Batch batch;
};

InputList::InputList(SampleSource source, std::vector<InputSpec> inputs, Preprocessing preprocessing, Nan nan)
    : source_(std::move(source)),
      inputs_(std::move(inputs)),
      preprocessing_(std::move(preprocessing)),
      nan_(nan),
      entries_(source_.content ? std::vector<ListEntry>(source_.content->size()) : read_entries(source_.path, inputs_)),
      recent_(std::make_shared<Recent>()) {
  if (entries_.empty()) throw UsageError("there are no samples");
  constexpr size_t kMostSamples = 10'000'000;
  for (size_t entry = 0; entry < entries_.size(); ++entry) {
    check_interrupt();
    // An image file is always one sample, and is slow to decode.
    const bool has_photo =
        std::ranges::any_of(entries_[entry].files, [](const Path& file) { return is_photo(map_file(file)); });
    has_photos_ |= has_photo;
    const int64_t count = has_photo ? 1 : load(entries_[entry]).size();
    if (samples_.size() + count > kMostSamples) fail("{}: has more than {} samples", source_.string(), kMostSamples);
    for (int64_t place = 0; place < count; ++place) samples_.push_back({entry, place});
  }
}

std::vector<Path> InputList::files() const {
  std::vector<Path> files;
  if (entries_.front().line > 0) files.push_back(source_.path);
  for (const ListEntry& entry : entries_) files.insert(files.end(), entry.files.begin(), entry.files.end());
  return files;
}

std::string InputList::describe(size_t index) const {
  const ListEntry& entry = entry_of(index);
  const std::string where = entry.line > 0 ? format("{}, line {}", source_.string(), entry.line) : describe(entry, 0);
  return has_batches() ? format("{}, sample {} of its batch", where, samples_[index].place_in_batch) : where;
}

std::string InputList::describe(const ListEntry& entry, size_t position) const {
  if (source_.content) return format("item {} of {}", &entry - entries_.data(), source_.string());
  if (entry.files.empty()) return source_.string();
  const std::string file = entry.files[position % entry.files.size()].string();
  return entry.line > 0 ? format("{} ({}, line {})", file, source_.string(), entry.line) : file;
}

Batch InputList::load(const ListEntry& entry) const {
  Batch batch;
  if (source_.content) {
    with_context(describe(entry, 0), [&] { add_record(record_of(item_of(entry)), inputs_, batch); });
    return batch;
  }
  for (size_t i = 0; i < std::min(entry.files.size(), inputs_.size()); ++i) {
    const Path& path = entry.files[i];
    const Bytes file = map_file(path);
    const std::vector<InputSpec> inputs = entry.files.size() == 1 ? inputs_ : std::vector{inputs_[i]};
    with_context(describe(entry, i),
                 [&] { add_record(read_record(file, path, inputs[0], preprocessing_), inputs, batch); });
  }
  return batch;
}

Batch InputList::batch_of(size_t index) const {
  if (!has_batches()) return load(entry_of(index));
  const std::scoped_lock lock(recent_->mutex);
  if (recent_->entry != samples_.at(index).entry) recent_->batch = load(entry_of(index));
  recent_->entry = samples_[index].entry;
  return recent_->batch;
}

Tensors InputList::read(size_t index) const {
  const Batch batch = batch_of(index);
  Tensors tensors = with_context(describe(index), [&] { return batch.sample(samples_[index].place_in_batch); });
  const ListEntry& entry = entry_of(index);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!has_nan(tensors[i])) continue;
    const std::string fault = format("{}: has NaN in the input {}", describe(entry, i), inputs_[i].name);
    if (nan_ == Nan::Fails) fail("{}, which would spoil the quantization; fix the sample, or leave it out", fault);
    warn(fault + "; a quantized model treats NaN as an ordinary number");
  }
  return tensors;
}

Digest InputList::digest(const std::vector<size_t>& indices) const {
  std::vector<std::string> each(entries_.size());
  parallel_for(std::ssize(entries_), 1, [&](int64_t entry, int64_t) {
    check_interrupt();
    Digest files;
    for (const Path& file : entries_[entry].files) files.add(is_raw(file), map_file(file));
    if (source_.content) {
      for (const auto& [name, tensor] : record_of(item_of(entries_[entry])))
        files.add(name, tensor.dtype(), tensor.shape(), tensor.bytes());
    }
    each[entry] = files.text();
  });
  const auto& [preset, resize, crop, letterbox, mean, deviation] = preprocessing_;
  return Digest("samples").add(each, indices, preset, resize, crop, letterbox, mean, deviation);
}

}  // namespace hexcast::formats
