#pragma once

#include <concepts>
#include <memory>

#include "hexcast/base/file.h"
#include "hexcast/base/tensor.h"

namespace hexcast {

/// An input of a command: a path, or content that is in memory already.
template <class Content>
struct Source {
  Source() = default;
  template <std::convertible_to<Path> PathLike>
  Source(const PathLike& file) : path(file) {}  // NOLINT(google-explicit-constructor)
  /// Messages and the names of results use `name` in place of a path.
  Source(Path name, Content in_memory)
      : path(std::move(name)), content(std::make_shared<const Content>(std::move(in_memory))) {}

  bool empty() const { return path.empty(); }
  std::string string() const { return path.string(); }
  /// The path on disk, which is empty for content in memory.
  Path file() const { return content ? Path() : path; }

  Path path;
  std::shared_ptr<const Content> content;
};

/// The tensors of one sample or of one batch. A tensor's name is its key in a dict, and is empty in a tuple.
struct SampleItem {
  std::vector<std::string> names;
  Tensors tensors;
};

using InputFile = Source<Bytes>;
/// The path names an input list, a folder or one file.
using SampleSource = Source<std::vector<SampleItem>>;
/// The class of each sample.
using LabelSource = Source<Ints>;

inline Bytes bytes_of(const InputFile& file) { return file.content ? *file.content : map_file(file.path); }

}  // namespace hexcast
