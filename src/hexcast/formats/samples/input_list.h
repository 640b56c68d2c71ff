#pragma once

#include <memory>

#include "hexcast/base/digest.h"
#include "hexcast/formats/samples/list_file.h"
#include "hexcast/formats/samples/preprocessing.h"

namespace hexcast::formats {

/// The samples of a list, a folder or one file. Any thread may read them.
class InputList {
 public:
  /// One NaN would spoil a range, but a model may well be run on one.
  enum class Nan : uint8_t { Warns, Fails };

  /// Checks every file of tensors against the model.
  InputList(Path path, std::vector<InputSpec> inputs, Preprocessing preprocessing = {}, Nan nan = Nan::Warns);

  size_t size() const { return samples_.size(); }

  /// Reads a sample's tensors, in the model's order and types.
  Tensors read(size_t index) const;

  /// Of all that decides these samples' values. It decodes none.
  Digest digest(const std::vector<size_t>& indices) const;

  /// The list, if there is one, and every file that holds samples.
  std::vector<Path> files() const;

  Path first_file(size_t index) const { return inputs_.empty() ? Path() : entry_of(index).files.front(); }
  bool has_photos() const { return has_photos_; }
  bool has_batches() const { return samples_.size() > entries_.size(); }

  /// "list.txt, line 3"
  std::string describe(size_t index) const;

 private:
  struct Sample {
    size_t entry;
    int64_t place_in_batch;
  };

  /// The batch that was read last, as it may have been inflated or turned as a whole.
  struct Recent;

  const ListEntry& entry_of(size_t index) const { return entries_[samples_.at(index).entry]; }
  std::string describe(const ListEntry& entry, const Path& file) const;
  Batch load(const ListEntry& entry) const;
  Batch batch_of(size_t index) const;

  Path path_;
  std::vector<InputSpec> inputs_;
  Preprocessing preprocessing_;
  Nan nan_;
  bool has_photos_ = false;
  std::vector<ListEntry> entries_;
  std::vector<Sample> samples_;
  std::shared_ptr<Recent> recent_;
};

}  // namespace hexcast::formats
