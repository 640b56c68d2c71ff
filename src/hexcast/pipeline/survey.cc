#include "hexcast/pipeline/survey.h"

#include "hexcast/base/digest.h"
#include "hexcast/base/text.h"

namespace hexcast::pipeline {
namespace {

constexpr size_t kFewestSamples = 8;

}  // namespace

Survey::Survey(const ir::Graph& graph) {
  for (size_t i = 0; i < graph.user_input_count(); ++i) {
    const ir::Value& value = graph.values[graph.inputs[i]];
    inputs_.push_back({.name = value.name, .changes = std::vector<uint32_t>(element_count(value.type.shape))});
  }
}

bool Survey::add(const Tensors& sample) {
  Digest digest;
  std::vector<std::vector<double>> values;
  for (const Tensor& tensor : sample) {
    digest.add(tensor.bytes());
    values.push_back(tensor.to_vector<double>());
  }
  const auto is_uniform = [](const std::vector<double>& each) {
    return std::ranges::adjacent_find(each, std::not_equal_to{}) == each.end();
  };
  // A tensor of a few numbers may be uniform by chance, so only a longer one makes a sample constant.
  const auto is_long = [](const std::vector<double>& each) { return each.size() > 3; };
  if (std::ranges::all_of(values, is_uniform) && std::ranges::any_of(values, is_long)) {
    ++constant_count_;
    return false;
  }
  if (!digests_.insert(digest.text()).second) {
    ++repeated_count_;
    return false;
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Input& input = inputs_[i];
    for (size_t at = 0; at < input.last.size(); ++at) input.changes[at] += input.last[at] != values[i][at] ? 1 : 0;
    input.last = std::move(values[i]);
  }
  return true;
}

size_t Survey::needed_count() const {
  constexpr int64_t kFewestValues = 256;
  constexpr size_t kEnoughSamples = 32;
  int64_t values = 0;
  for (const Input& input : inputs_) values += std::ssize(input.changes);
  return std::clamp<size_t>(divide_up(kFewestValues, std::max<int64_t>(values, 1)), kFewestSamples, kEnoughSamples);
}

std::optional<std::string> Survey::describe_unused_inputs() const {
  if (new_count() < kFewestSamples) return std::nullopt;
  std::vector<std::string> shares;
  for (const Input& input : inputs_) {
    const auto is_unchanging = [&](uint32_t changes) { return 10 * changes < new_count(); };
    const int64_t idle = std::ranges::count_if(input.changes, is_unchanging);
    if (idle > 0 && 3 * idle >= std::ssize(input.changes))
      shares.push_back(format("{}% of the input {}", 100 * idle / std::ssize(input.changes), input.name));
  }
  if (shares.empty()) return std::nullopt;
  return format(
      "inputs that fill what the samples leave unused: {} hardly ever changes, as with padding; add longer or more "
      "varied samples",
      join(shares, " and "));
}

}  // namespace hexcast::pipeline
