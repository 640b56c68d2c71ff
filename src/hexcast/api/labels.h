#pragma once

#include "hexcast/formats/samples/input_list.h"

namespace hexcast::api {

/// The classes of a list's samples, by their numbers in it.
class Labels {
 public:
  Labels(const LabelSource& source, const formats::InputList& samples);

  /// 100 if the first output is highest at the sample's class, and else 0.
  double top1(size_t sample, const Tensors& outputs) const;

  void add_float_outputs(size_t sample, const Tensors& outputs);
  /// Any quantized model would match a float model that only guesses.
  void require_better_than_chance() const;

 private:
  int64_t predicted_class(size_t sample, const Tensors& outputs) const;

  Path path_;
  Ints classes_;
  /// For each sample that the float model ran on.
  Ints wanted_;
  Ints predicted_;
  int64_t class_count_ = 1;
};

}  // namespace hexcast::api
