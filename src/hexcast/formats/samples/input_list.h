#pragma once

#include <memory>

#include "hexcast/base/digest.h"
#include "hexcast/formats/samples/list_file.h"
#include "hexcast/formats/samples/preprocessing.h"

namespace hexcast::formats {

/// The samples of a list, a folder, one file, or of tensors in memory. Any thread may read them.
class InputList {
 public:
  /// What a NaN in a sample does. One NaN would spoil a calibration range, but a plain run may well have one.
  enum class Nan : uint8_t { Warns, Fails };

  /// Checks every file of tensors against the model.
  InputList(SampleSource source, std::vector<InputSpec> inputs, Preprocessing preprocessing = {}, Nan nan = Nan::Warns);

  std::string name() const { return source_.string(); }
  const Preprocessing& preprocessing() const { return preprocessing_; }
  size_t size() const { return samples_.size(); }

  /// Reads a sample's tensors, in the model's order and dtypes.
  Tensors read(size_t index) const;

  /// Returns a digest of everything that decides these samples' values, without decoding any sample.
  Digest digest(const std::vector<size_t>& indices) const;

  /// The list, if there is one, and every file that holds samples.
  std::vector<Path> files() const;

  /// Returns an empty path for a sample in memory.
  Path first_file(size_t index) const { return entry_of(index).files.empty() ? Path() : entry_of(index).files.front(); }
  bool has_photos() const { return has_photos_; }
  bool has_batches() const { return samples_.size() > entries_.size(); }

  /// "list.txt, line 3"
  std::string describe(size_t index) const;

 private:
  struct Sample {
    size_t entry;
    int64_t place_in_batch;
  };

  /// Caches the batch that was read last, as reading one may decompress or transpose all of it.
  struct Recent;

  const ListEntry& entry_of(size_t index) const { return entries_[samples_.at(index).entry]; }
  const SampleItem& item_of(const ListEntry& entry) const { return source_.content->at(&entry - entries_.data()); }
  /// Names the item, or the entry's file for the input at this position.
  std::string describe(const ListEntry& entry, size_t position) const;
  Batch load(const ListEntry& entry) const;
  Batch batch_of(size_t index) const;

  SampleSource source_;
  std::vector<InputSpec> inputs_;
  Preprocessing preprocessing_;
  Nan nan_;
  bool has_photos_ = false;
  std::vector<ListEntry> entries_;
  std::vector<Sample> samples_;
  std::shared_ptr<Recent> recent_;
};

}  // namespace hexcast::formats
