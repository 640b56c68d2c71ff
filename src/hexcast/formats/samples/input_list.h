#pragma once

#include "hexcast/base/digest.h"
#include "hexcast/base/tensor.h"
#include "hexcast/formats/samples/preprocessing.h"

namespace hexcast::formats {

/// What a model needs of one input.
struct InputSpec {
  std::string name;
  DType dtype;
  Shape shape;
  /// The axes that may have any size.
  Ints dynamic_axes = {};
  /// The input holds quantized integers, and the caller converts float samples for it.
  bool takes_reals = false;
};

/// The lines that are neither empty nor comments, trimmed, each with its number. Fails unless the file is UTF-8.
std::vector<std::pair<size_t, std::string>> lines_of(const Bytes& file);

/// A text file with one sample a line: `a.pt b.npy`, or `mask:=b.raw x:=a.pt` in any order. A path is relative to
/// the working directory, else to the list; one with spaces goes in double quotes. Or a folder, whose photos are the
/// samples, in the order of their paths.
class InputList {
 public:
  /// Checks every line against the model, and that its files exist.
  InputList(Path path, std::vector<InputSpec> inputs, Preprocessing preprocessing = {});

  size_t size() const { return samples_.size(); }

  /// Reads a sample's tensors, in the model's order and types.
  Tensors read(size_t index) const;

  /// Of all that decides these samples' values. It decodes none.
  Digest digest(const std::vector<size_t>& indices) const;

  Path first_file(size_t index) const { return inputs_.empty() ? Path() : samples_.at(index).files.front(); }

  /// "list.txt, line 3"
  std::string describe(size_t index) const;

 private:
  struct Sample {
    size_t line;
    std::vector<Path> files;
  };

  void find_photos();
  std::vector<Path> parse_line(std::string_view line) const;
  Path find_file(const std::string& name) const;

  Path path_;
  std::vector<InputSpec> inputs_;
  Preprocessing preprocessing_;
  std::vector<Sample> samples_;
};

}  // namespace hexcast::formats
