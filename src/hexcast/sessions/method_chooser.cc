#include "hexcast/sessions/method_chooser.h"

namespace hexcast::sessions {
namespace {

/// The inputs as the file describes them, so that no binary has to be loaded.
std::vector<formats::InputSpec> described_inputs(const pte::Method& method, const pte::Facts& facts) {
  std::vector<formats::InputSpec> specs;
  for (const int32_t index : method.inputs) {
    const size_t position = specs.size();
    const std::string name =
        position < facts.input_names.size() ? facts.input_names[position] : format("input_{}", position);
    specs.push_back({name, method.values[index].dtype, method.values[index].shape});
    specs.back().takes_reals = position < facts.input_encodings.size() && facts.input_encodings[position].scale > 0;
  }
  return specs;
}

bool differs_only_in_sizes(const formats::InputSpec& a, const formats::InputSpec& b) {
  return (a.dtype == b.dtype || (a.takes_reals && b.takes_reals)) && a.shape.size() == b.shape.size();
}

}  // namespace

MethodChooser::MethodChooser(const Path& path, const pte::Program& program, const std::string& method,
                             std::string place, Open open)
    : path_(path), place_(std::move(place)), open_(std::move(open)) {
  with_context(path.string(), [&] {
    const pte::Facts main = pte::read_facts(program, method);
    const bool has_choice = method.empty() && !main.method_names.empty();
    for (const std::string& name : has_choice ? main.method_names : std::vector{main.method}) {
      const pte::Facts facts = pte::read_facts(program, name);
      choices_.push_back({facts, described_inputs(find_method(program, name), facts)});
    }
  });
  if (choices_.size() == 1) {
    inputs_ = session_of(choices_.front().facts.method).inputs();
  } else {
    merge_inputs();
  }
}

void MethodChooser::merge_inputs() {
  inputs_ = choices_.front().inputs;
  for (const Choice& choice : choices_) {
    if (!std::ranges::equal(inputs_, choice.inputs, differs_only_in_sizes)) {
      throw UsageError(format("{}: its methods take different inputs ({}); choose one with {}", path_.string(),
                              describe_choices(), spelled("method")));
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      formats::InputSpec& merged = inputs_[i];
      for (int64_t axis = 0; axis < std::ssize(merged.shape); ++axis) {
        if (merged.shape[axis] != choice.inputs[i].shape[axis] && std::ranges::count(merged.dynamic_axes, axis) == 0)
          merged.dynamic_axes.push_back(axis);
      }
    }
  }
}

std::string MethodChooser::describe_choices() const {
  std::vector<std::string> methods;
  for (const Choice& choice : choices_) {
    std::vector<std::string> shapes;
    for (const formats::InputSpec& input : choice.inputs) shapes.push_back(describe(input.dtype, input.shape));
    methods.push_back(format("{} takes {}", choice.facts.method, join(shapes, ", ")));
  }
  return join(methods, "; ");
}

bool MethodChooser::Choice::fits(const Tensors& sample) const {
  if (sample.size() != inputs.size()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = sample[i].shape();
    const auto image = std::ranges::find(facts.images, i, &ImageInput::position);
    const bool is_transposed_later = image != facts.images.end() && image->channels_last && shape.size() == 4;
    if (shape != inputs[i].shape &&
        !(is_transposed_later && permuted(shape, ir::channels_last_order(4)) == inputs[i].shape))
      return false;
  }
  return true;
}

const std::string& MethodChooser::method_for(const Tensors& sample) const {
  if (choices_.size() == 1) return choices_.front().facts.method;
  const auto fits = [&](const Choice& choice) { return choice.fits(sample); };
  const int64_t count = std::ranges::count_if(choices_, fits);
  if (count == 1) return std::ranges::find_if(choices_, fits)->facts.method;
  std::vector<std::string> shapes;
  for (const Tensor& tensor : sample) shapes.push_back(to_string(tensor.shape()));
  if (count == 0)
    fail("no method of {} takes the shapes {}: {}", path_.string(), join(shapes, ", "), describe_choices());
  throw UsageError(format("several methods of {} take the shapes {} ({}); choose one with {}", path_.string(),
                          join(shapes, ", "), describe_choices(), spelled("method")));
}

ProgramSession& MethodChooser::session_of(const std::string& method) {
  if (!sessions_.contains(method)) sessions_.emplace(method, open_(method));
  return *sessions_.at(method);
}

void MethodChooser::expect(size_t count, const std::function<Tensors(size_t)>& read) {
  std::map<std::string, std::vector<size_t>> samples_of;
  for (size_t sample = 0; sample < count; ++sample)
    samples_of[method_for(choices_.size() > 1 ? read(sample) : Tensors())].push_back(sample);
  for (const auto& [method, samples] : samples_of)
    session_of(method).expect(samples.size(), [&, &own = samples](size_t i) { return read(own[i]); });
}

}  // namespace hexcast::sessions
