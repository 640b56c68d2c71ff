#include "hexcast/formats/samples/batch.h"

#include <optional>
#include <utility>

#include "hexcast/base/error.h"

namespace hexcast::formats {
namespace {

bool fits(const Shape& shape, const InputSpec& input) {
  if (input.has_any_rank) return true;
  if (shape.size() != input.shape.size()) return false;
  Shape allowed = input.shape;
  for (const int64_t axis : input.dynamic_axes) allowed.at(axis) = shape[axis];
  return shape == allowed;
}

/// A first axis of size 1 is a batch. A longer one may be the tokens of [tokens, batch] or [tokens, batch, features].
bool starts_with_batch(const InputSpec& input) {
  const size_t sequence_rank = is_float(input.dtype) ? 3 : 2;
  return input.shape[0] == 1 || (input.shape[0] > 1 && input.shape.size() > 1 && input.shape.size() != sequence_rank);
}

/// Returns the shape as [samples, one sample's shape], if a reshape can give that.
std::optional<Shape> stacked_shape(const Shape& shape, const InputSpec& input) {
  if (fits(shape, input)) return joined({1}, shape);
  if (fits(joined({1}, shape), input)) return joined({1, 1}, shape);
  if (element_count(shape) == 0 || shape.empty()) return std::nullopt;
  if (fits(sub_list(shape, 1, std::ssize(shape)), input)) return shape;
  if (shape.size() != input.shape.size() || !starts_with_batch(input)) return std::nullopt;
  const Shape one = with_item(shape, 0, input.shape[0]);
  const bool are_joined = shape[0] % one[0] == 0 && fits(one, input);
  return are_joined ? std::optional(joined({shape[0] / one[0]}, one)) : std::nullopt;
}

[[noreturn]] void fail_to_fit(DType dtype, const Shape& shape, const InputSpec& input) {
  fail("the input {} must be {}, but this is {}; save samples as the model was exported", input.name,
       hexcast::describe(input.dtype, input.shape), hexcast::describe(dtype, shape));
}

/// Fails if the first axis is a multiple of the model's. The tensor may be one long sequence, which must not be split.
void refuse_longer_first_axis(const Tensor& tensor, const InputSpec& input) {
  if (tensor.rank() == 0 || input.shape.empty() || input.shape[0] < 2) return;
  const int64_t length = tensor.shape()[0];
  const int64_t count = length / input.shape[0];
  if (count < 2 || length % input.shape[0] != 0 || !fits(with_item(tensor.shape(), 0, input.shape[0]), input)) return;
  fail(
      "the input {} must be {}, but this is {}, which may be {} samples or one longer sequence; stack samples as {}, "
      "or export the model at the size that it will get",
      input.name, to_string(input.shape), to_string(tensor.shape()), count, to_string(joined({count}, input.shape)));
}

/// Transposes channels-last images to channels-first. Fails if their sizes leave doubt about which axis is which.
std::optional<Tensor> from_channels_last(const Tensor& tensor, const InputSpec& input) {
  const int64_t rank = tensor.rank();
  if (input.shape.size() != 4 || rank < 3) return std::nullopt;
  const int64_t height = tensor.shape()[rank - 3];
  const int64_t width = tensor.shape()[rank - 2];
  const int64_t channels = tensor.shape()[rank - 1];
  const Ints order = joined(sequence(0, rank - 3), {rank - 1, rank - 3, rank - 2});
  const std::optional<Shape> shape = stacked_shape(permuted(tensor.shape(), order), input);
  if (!shape || (channels != 1 && channels != 3)) return std::nullopt;
  // With one channel, no value moves.
  const bool fits_transposed = fits({input.shape[0], channels, width, height}, input);
  if (channels == 3 && (fits_transposed || height == 3 || width == 3)) {
    fail(
        "the input {} must be {}, but this is {}, whose sizes do not tell which axis is which; if it is height x width "
        "x channels, save it after x.movedim(-1, -3)",
        input.name, to_string(input.shape), to_string(tensor.shape()));
  }
  return tensor.transposed(order).reshaped(*shape);
}

Tensor as_stack(const Tensor& tensor, const InputSpec& input) {
  if (const std::optional<Shape> shape = stacked_shape(tensor.shape(), input)) return tensor.reshaped(*shape);
  if (const std::optional<Tensor> stack = from_channels_last(tensor, input)) return *stack;
  refuse_longer_first_axis(tensor, input);
  fail_to_fit(tensor.dtype(), tensor.shape(), input);
}

void check_integers(const Tensor& given, const Tensor& converted, const InputSpec& input) {
  const Ints values = given.to_vector<int64_t>();
  if (converted.to_vector<int64_t>() != values)
    fail("the input {} must be {}, which cannot hold this sample's values", input.name, name_of(input.dtype));
  if (input.keeps_64_bits) return;
  for (const int64_t value : values) {
    if (std::in_range<int32_t>(value)) continue;
    fail("the input {} holds {}, but the NPU's integers have 32 bits; map such values to smaller ones before the model",
         input.name, value);
  }
}

DType type_for(DType given, const InputSpec& input) {
  return input.takes_reals && is_float(given) ? DType::F32 : input.dtype;
}

/// torch.export writes names in lower case, and calls the entry "mask" of a dict argument "batch_mask".
Record::const_iterator find_field(const Record& record, const std::string& input) {
  const auto is_tail_from = [&](size_t start) {
    return [&, start](const Field& field) { return equals_ignoring_case(field.name, input.substr(start)); };
  };
  for (size_t start = 0; start < input.size(); start = std::min(input.find('_', start), input.size()) + 1) {
    if (std::ranges::count_if(record, is_tail_from(start)) == 1)
      return std::ranges::find_if(record, is_tail_from(start));
  }
  return record.end();
}

std::string describe(const Record& record) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> parts;
  for (const Field& field : std::span(record).first(std::min(record.size(), kMostShown)))
    parts.push_back(field.name.empty() ? hexcast::describe(field.tensor.dtype(), field.tensor.shape()) : field.name);
  if (record.size() > kMostShown) parts.emplace_back("...");
  return join(parts, ", ");
}

}  // namespace

std::string names_of(const std::vector<InputSpec>& inputs) {
  std::vector<std::string> names;
  for (const InputSpec& input : inputs) names.push_back(input.name);
  return join(names, ", ");
}

Tensors match_to_inputs(const Record& record, const std::vector<InputSpec>& inputs) {
  if (record.size() == 1 && inputs.size() == 1) return {record[0].tensor};
  const auto refuse = [&](std::string_view advice) {
    fail("holds {} ({}), but the model takes {} ({}); {}", count_of(record.size(), "tensor"), describe(record),
         count_of(inputs.size(), "input"), names_of(inputs), advice);
  };
  // Exact names are matched first, so that "mask" goes to the input mask, and not to attention_mask.
  Record rest = record;
  std::vector<std::optional<Tensor>> matched(inputs.size());
  const auto match_by = [&](const auto& find) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Record::const_iterator field = matched[i] ? rest.cend() : find(inputs[i].name);
      if (field == rest.cend()) continue;
      matched[i] = field->tensor;
      rest.erase(field);
    }
  };
  const auto named = [&](const std::string& name) {
    return std::ranges::find(std::as_const(rest), name, &Field::name);
  };
  match_by(named);
  match_by([&](const std::string& name) { return find_field(rest, name); });
  match_by([&](const std::string&) { return named(""); });

  Tensors tensors;
  for (const std::optional<Tensor>& tensor : matched) {
    if (!tensor) refuse("give a tuple in that order, or a dict with those names");
    tensors.push_back(*tensor);
  }
  // An extra label is dropped. An extra tensor that fits the first input is refused, as it may be another sample, or
  // the real input.
  const auto may_be_an_input = [&](const Field& field) {
    return field.name.empty() && !tensors.empty() && field.tensor.dtype() == tensors[0].dtype() &&
           field.tensor.rank() == tensors[0].rank() &&
           (field.tensor.shape() == tensors[0].shape() || stacked_shape(field.tensor.shape(), inputs[0]));
  };
  if (std::ranges::any_of(rest, may_be_an_input))
    refuse("leave out tensors that are not inputs, and stack samples into one tensor");
  return tensors;
}

void Batch::add(const Tensor& tensor, const InputSpec& input) {
  // Floats convert to any float type, as NumPy's default float64 must. Integers for a float input are more likely
  // pixels that were never normalized.
  if (is_float(tensor.dtype()) != is_float(type_for(tensor.dtype(), input)))
    fail_to_fit(tensor.dtype(), tensor.shape(), input);
  const Tensor stack = as_stack(tensor, input);
  if (!stacks_.empty() && stack.shape()[0] != size()) {
    fail("has {} for the input {}, but {} for {}", count_of(stack.shape()[0], "sample"), input.name, size(),
         inputs_.front().name);
  }
  inputs_.push_back(input);
  stacks_.push_back(stack);
}

Tensors Batch::sample(int64_t index) const {
  Tensors tensors;
  for (const Tensor& stack : stacks_) {
    const InputSpec& input = inputs_[tensors.size()];
    const size_t bytes = stack.bytes().size() / size();
    const Tensor given(stack.dtype(), sub_list(stack.shape(), 1, stack.rank()),
                       stack.bytes().slice(index * bytes, bytes));
    const Tensor& converted = tensors.emplace_back(given.to(type_for(given.dtype(), input)));
    if (!is_float(given.dtype())) check_integers(given, converted, input);
  }
  return tensors;
}

}  // namespace hexcast::formats
