#include "hexcast/api/labels.h"

#include <cmath>
#include <map>

#include "hexcast/base/error.h"
#include "hexcast/formats/samples/labels.h"

namespace hexcast::api {

Labels::Labels(const LabelSource& source, const formats::InputList& samples)
    : path_(source.path), classes_(formats::read_labels(source, samples)) {}

int64_t Labels::predicted_class(size_t sample, const Tensors& outputs) const {
  const Shape shape = outputs.empty() ? Shape() : outputs[0].shape();
  if (shape.empty() || element_count(shape) != std::ranges::max(shape)) {
    fail("{} needs a classifier whose first output has one score for each class, but its shape is {}",
         spelled("labels"), to_string(shape));
  }
  const std::vector<double> scores = outputs[0].to_vector<double>();
  if (classes_.at(sample) >= std::ssize(scores))
    fail("{}: has the class {} for sample {}, but the model's go from 0 to {}", path_.string(), classes_[sample],
         sample, scores.size() - 1);
  return std::ranges::max_element(scores) - scores.begin();
}

double Labels::top1(size_t sample, const Tensors& outputs) const {
  return predicted_class(sample, outputs) == classes_[sample] ? 100 : 0;
}

void Labels::add_float_outputs(size_t sample, const Tensors& outputs) {
  predicted_.push_back(predicted_class(sample, outputs));
  wanted_.push_back(classes_[sample]);
  class_count_ = outputs[0].size();
}

void Labels::require_better_than_chance() const {
  const auto count = static_cast<double>(wanted_.size());
  std::map<int64_t, double> shares_of_labels;
  for (const int64_t label : wanted_) shares_of_labels[label] += 1 / count;
  double right = 0;
  double if_shuffled = 0;
  for (size_t i = 0; i < wanted_.size(); ++i) {
    right += predicted_[i] == wanted_[i] ? 1 / count : 0;
    if (shares_of_labels.contains(predicted_[i])) if_shuffled += shares_of_labels.at(predicted_[i]) / count;
  }
  // Labels that are all of one class are the same when shuffled.
  const double chance = std::max(1 / static_cast<double>(class_count_), shares_of_labels.size() > 1 ? if_shuffled : 0);
  // Few samples prove little, so a model that is halfway from chance to perfect passes too.
  const double least = std::min(chance + 2 * std::sqrt(chance * (1 - chance) / count), (1 + chance) / 2 - 1e-9);
  constexpr size_t kFewest = 4;
  if (wanted_.size() < kFewest || right > least) return;
  fail(
      "{}: the float model's top-1 is {:.1f}% on {}, which is no better than chance ({:.1f}%); check that the classes "
      "count from 0, that they are in the samples' order, and that the samples have the model's preprocessing",
      path_.string(), 100 * right, count_of(wanted_.size(), "sample"), 100 * chance);
}

}  // namespace hexcast::api
