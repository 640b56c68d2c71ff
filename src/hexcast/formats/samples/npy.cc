#include "hexcast/formats/samples/npy.h"

#include <charconv>
#include <map>

#include "hexcast/base/error.h"
#include "hexcast/formats/torch/zip.h"

namespace hexcast::formats {
namespace {

[[noreturn]] void fail_as_damaged() { fail("its .npy header is damaged"); }

/// The header is a Python dict. This gives the text between two delimiters after a key.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(format("'{}'", key));
  if (at == std::string_view::npos) fail_as_damaged();
  const size_t begin = header.find(open, at + key.size() + 2);
  const size_t end = header.find(close, begin + 1);
  if (begin == std::string_view::npos || end == std::string_view::npos) fail_as_damaged();
  return header.substr(begin + 1, end - begin - 1);
}

DType read_dtype(std::string_view description) {
  static const std::map<std::string_view, DType> known = {
      {"b1", DType::Bool}, {"u1", DType::U8},  {"i1", DType::I8},  {"u2", DType::U16}, {"i2", DType::I16},
      {"i4", DType::I32},  {"i8", DType::I64}, {"f2", DType::F16}, {"f4", DType::F32}, {"f8", DType::F64}};
  const auto found = description.empty() ? known.end() : known.find(description.substr(1));
  if (found == known.end()) fail("has the NumPy dtype '{}'; save an array of float32 or int64", description);
  return found->second;
}

Shape read_shape(std::string_view text) {
  Shape shape;
  for (const std::string& part : split(text, ',')) {
    const std::string_view digits = trim(part);
    if (digits.empty()) continue;
    if (std::from_chars(digits.begin(), digits.end(), shape.emplace_back()).ec != std::errc()) fail_as_damaged();
  }
  return shape;
}

Bytes swap_bytes(const Bytes& data, size_t width) {
  Bytes swapped = Bytes::copy_of(data.text());
  for (size_t at = 0; at + width <= swapped.size(); at += width) {
    std::reverse(swapped.mutable_data() + at, swapped.mutable_data() + at + width);
  }
  return swapped;
}

}  // namespace

bool is_npy(const Bytes& file) { return file.text().starts_with("\x93NUMPY"); }

Tensor read_npy(const Bytes& file) {
  const bool first_version = file.read<uint8_t>(6) == 1;
  const size_t start = first_version ? 10 : 12;
  const size_t length = first_version ? file.read<uint16_t>(8) : file.read<uint32_t>(8);
  const std::string_view header = file.slice(start, length).text();

  const std::string_view description = field(header, "descr", '\'', '\'');
  const DType dtype = read_dtype(description);
  Bytes data = file.slice(start + length);
  if (description.front() == '>') data = swap_bytes(data, size_of(dtype));
  Shape shape = read_shape(field(header, "shape", '(', ')'));
  if (trim(field(header, "fortran_order", ':', ',')) != "True") return {dtype, shape, data};

  std::ranges::reverse(shape);
  Ints order = sequence(0, std::ssize(shape));
  std::ranges::reverse(order);
  return Tensor(dtype, shape, data).transposed(order);
}

std::string npy_of(const Tensor& floats) {
  std::string sizes;
  for (const int64_t size : floats.shape()) sizes += format("{},", size);
  std::string header = format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({})}}", sizes);
  // The magic, the version and the header's size take 10 bytes, and the data starts at a multiple of 64.
  header.resize(divide_up(std::ssize(header) + 11, 64) * 64 - 11, ' ');
  header += '\n';
  std::string file("\x93NUMPY\x01\x00", 8);
  append_raw(file, static_cast<uint16_t>(header.size()));
  return file.append(header).append(floats.to(DType::F32).bytes().text());
}

bool is_npz(const Bytes& file) {
  return is_zip(file) &&
         std::ranges::any_of(ZipReader(file).names(), [](const std::string& name) { return name.ends_with(".npy"); });
}

Record read_npz(const Bytes& file) {
  const ZipReader zip(file);
  Record record;
  for (const std::string& entry : zip.names()) {
    if (!entry.ends_with(".npy")) continue;
    const std::string name = entry.substr(0, entry.size() - 4);
    record.push_back(
        {name.starts_with("arr_") ? "" : name, with_context(name, [&] { return read_npy(zip.read(entry)); })});
  }
  return record;
}

}  // namespace hexcast::formats
