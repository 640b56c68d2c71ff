#include "hexcast/formats/samples/input_list.h"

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

std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words = {""};
  bool quoted = false;
  for (const char character : line) {
    if (character == '"') {
      quoted = !quoted;
    } else if (!quoted && (character == ' ' || character == '\t')) {
      words.emplace_back();
    } else {
      words.back() += character;
    }
  }
  std::erase(words, "");
  return words;
}

std::string names_of(const std::vector<InputSpec>& inputs) {
  std::vector<std::string> names;
  for (const InputSpec& input : inputs) names.push_back(input.name);
  return join(names, ", ");
}

Tensor read_tensor(const Bytes& file, const Path& extension, const InputSpec& spec, const Preprocessing& steps) {
  if (extension == ".raw" || extension == ".bin") {
    const bool holds_reals = spec.takes_reals && file.size() == element_count(spec.shape) * sizeof(float);
    return {holds_reals ? DType::F32 : spec.dtype, spec.shape, file};
  }
  if (is_photo(file))
    return prepare_photo(decode_photo(file), steps, spec.takes_reals ? DType::F32 : spec.dtype, spec.shape);
  if (is_npy(file)) return read_npy(file);
  if (!is_zip(file) && extension != ".pt" && extension != ".pth") fail("is no .pt, .npy, .raw, JPEG or PNG file");
  return read_torch_tensor(file);
}

/// Floats convert to any float type, as NumPy's default float64 must; integers only if no value changes. Integers
/// for a float input are more likely pixels that were never normalized, so they are refused.
Tensor conform(const Tensor& tensor, const InputSpec& spec) {
  Shape allowed = spec.shape;
  for (const int64_t axis : spec.dynamic_axes) {
    if (axis < tensor.rank()) allowed[axis] = tensor.shape()[axis];
  }
  const DType wanted = spec.takes_reals && is_float(tensor.dtype()) ? DType::F32 : spec.dtype;
  bool fits = tensor.shape() == allowed && is_float(tensor.dtype()) == is_float(wanted);
  Tensor converted = tensor.to(wanted);
  if (fits && !is_float(wanted)) fits = converted.to_vector<int64_t>() == tensor.to_vector<int64_t>();
  if (fits) return converted;
  const bool lacks_batch = joined({1}, tensor.shape()) == spec.shape;
  fail("the input {} must be {}, but this is {}; {}", spec.name, hexcast::describe(spec.dtype, spec.shape),
       hexcast::describe(tensor.dtype(), tensor.shape()),
       lacks_batch ? "add the batch axis with unsqueeze(0)" : "save samples as the model was exported");
}

}  // namespace

std::vector<std::pair<size_t, std::string>> lines_of(const Bytes& file) {
  std::string_view text = file.text();
  if (text.find('\0') != std::string_view::npos) fail("is not UTF-8 text");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::pair<size_t, std::string>> lines;
  size_t number = 0;
  // Spreadsheets on a Mac can end lines with a carriage return alone.
  for (const std::string& raw_line : split(text, text.find('\n') == std::string_view::npos ? '\r' : '\n')) {
    ++number;
    if (const std::string_view line = trim(raw_line); !line.empty() && !line.starts_with('#'))
      lines.emplace_back(number, line);
  }
  return lines;
}

InputList::InputList(Path path, std::vector<InputSpec> inputs, Preprocessing preprocessing)
    : path_(std::move(path)), inputs_(std::move(inputs)), preprocessing_(std::move(preprocessing)) {
  if (std::error_code ignored; is_directory(path_, ignored)) {
    with_context(path_.string(), [&] { find_photos(); });
    return;
  }
  const Bytes file = map_file(path_);
  for (const auto& line : with_context(path_.string() + ", which should name the files of one sample on each line",
                                       [&] { return lines_of(file); })) {
    samples_.push_back({line.first, {}});
    samples_.back().files = with_context(describe(size() - 1), [&] { return parse_line(line.second); });
  }
  if (samples_.empty() && inputs_.empty()) samples_.push_back({1, {}});
  if (samples_.empty()) fail("{}: has no samples; put the files of one sample on each line", path_.string());
}

void InputList::find_photos() {
  if (inputs_.size() != 1)
    fail("a folder of photos suits a model with one input, but this one has {}; write an input list",
         names_of(inputs_));
  size_t others = 0;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(path_, error), end; entry != end && !error;
       entry.increment(error)) {
    std::string extension = entry->path().extension().string();
    std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (extension == ".jpg" || extension == ".jpeg" || extension == ".png") {
      samples_.push_back({0, {entry->path()}});
    } else if (!entry->is_directory() && extension != ".txt" && extension != ".csv") {
      ++others;
    }
  }
  if (error) fail("cannot be read: {}", error.message());
  if (samples_.empty()) fail("has no JPEG or PNG photos; for tensors, write an input list");
  if (others > 0) warn(format("{}: left out {} other than JPEG and PNG", path_.string(), count_of(others, "file")));
  std::ranges::sort(samples_, {}, &Sample::files);
}

std::vector<Path> InputList::parse_line(std::string_view line) const {
  const bool named = line.find(":=") != std::string_view::npos;
  std::vector<std::string> words = split_words(line);
  if (inputs_.size() == 1 && words.size() > 1 && !named && line.find('"') == std::string_view::npos) {
    // One path with spaces in it, if there is such a file.
    std::error_code ignored;
    if (exists(Path(line), ignored) || exists(path_.parent_path() / line, ignored)) words = {std::string(line)};
  }
  if (words.size() != inputs_.size()) {
    fail("names {}, but the model takes {} ({}); a path with spaces needs double quotes",
         count_of(words.size(), "file"), count_of(inputs_.size(), "input"), names_of(inputs_));
  }

  std::vector<Path> files(inputs_.size());
  for (size_t i = 0; i < words.size(); ++i) {
    if (!named) {
      files[i] = find_file(words[i]);
      continue;
    }
    const size_t separator = words[i].find(":=");
    if (separator == std::string::npos) fail("mixes name:=file with the plain path {}; name all or none", words[i]);
    const std::string name = words[i].substr(0, separator);
    const auto input = std::ranges::find(inputs_, name, &InputSpec::name);
    if (input == inputs_.end()) fail("the model has no input named {}; it has {}", name, names_of(inputs_));
    Path& file = files[input - inputs_.begin()];
    if (!file.empty()) fail("names the input {} twice", name);
    file = find_file(words[i].substr(separator + 2));
  }
  return files;
}

Path InputList::find_file(const std::string& name) const {
  std::error_code ignored;
  for (const Path& candidate : {Path(name), path_.parent_path() / name}) {
    if (is_regular_file(candidate, ignored)) return candidate;
  }
  fail("there is no file {}, here or beside the list", name);
}

std::string InputList::describe(size_t index) const {
  const size_t line = samples_.at(index).line;
  return line > 0 ? format("{}, line {}", path_.string(), line) : format("photo {} of {}", index + 1, size());
}

Digest InputList::digest(const std::vector<size_t>& indices) const {
  std::vector<std::string> each(indices.size());
  parallel_for(std::ssize(indices), 1, [&](int64_t i, int64_t) {
    check_interrupt();
    Digest sample;
    for (const Path& file : samples_.at(indices[i]).files) sample.add(file.extension().string(), map_file(file));
    each[i] = sample.text();
  });
  const auto& [preset, resize, crop, letterbox, mean, deviation] = preprocessing_;
  return Digest("samples").add(each, preset, resize, crop, letterbox, mean, deviation);
}

Tensors InputList::read(size_t index) const {
  Tensors tensors;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Path& path = samples_.at(index).files[i];
    const Bytes file = map_file(path);
    tensors.push_back(with_context(format("{} ({})", path.string(), describe(index)), [&] {
      return conform(read_tensor(file, path.extension(), inputs_[i], preprocessing_), inputs_[i]);
    }));
  }
  return tensors;
}

}  // namespace hexcast::formats
