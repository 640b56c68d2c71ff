#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/base/file.h"
#include "hexcast/base/tensor.h"

// An ExecuTorch program as plain data.

namespace hexcast::pte {

using Indices = std::vector<int32_t>;

struct Value {
  enum class Kind : uint8_t { None, Int, Bool, Double, String, Tensor, IntList, TensorList, OptionalTensorList, Other };

  Kind kind = Kind::None;
  int64_t integer = 0;
  double real = 0;
  std::string text = {};
  /// A list holds indices of values; -1 is an absent tensor.
  Indices items = {};

  DType dtype = DType::F32;
  Shape shape = {};
  /// The tensor's offset in the method's arena. Without one, a tensor is a constant, or the caller supplies its memory.
  std::optional<uint64_t> offset = std::nullopt;
  /// A constant's bytes; or, with an offset, what a buffer holds before the first call.
  std::optional<Bytes> data = std::nullopt;
};

struct Instruction {
  enum class Kind : uint8_t { Kernel, Delegate, Move, Other };

  Kind kind;
  size_t index;  ///< An index into the method's kernels or delegates.
  /// A delegate's inputs, then its outputs. A kernel's arguments in schema order, then its result again.
  /// A move makes its second value refer to the tensor of its first, and copies no data.
  Indices arguments;
};

struct Kernel {
  std::string name;  ///< "aten::add"
  std::string overload;

  bool operator==(const Kernel&) const = default;
};

struct Delegate {
  std::string backend;
  Bytes payload;
  std::string setting_key;
  Bytes setting;
};

/// A method with no inputs and no instructions is a constant method: its outputs are facts about the program.
struct Method {
  std::string name;
  std::vector<Value> values = {};
  Indices inputs = {};
  Indices outputs = {};
  std::vector<Instruction> instructions = {};
  std::vector<Kernel> kernels = {};
  std::vector<Delegate> delegates = {};
  uint64_t arena_size = 0;
  std::string input_nesting = {};
  std::string output_nesting = {};
};

struct Program {
  std::vector<Method> methods;
};

bool is_pte(const Bytes& file);

/// Every index in the result is in range. Payloads and constants stay in the mapped file.
Program read_pte(const Path& path);
Program parse_pte(const Bytes& file);
void write_pte(const Path& path, const Program& program);

/// ExecuTorch's ScalarType codes.
inline constexpr std::array<std::pair<int8_t, DType>, 11> kScalarTypes = {{
    {0, DType::U8},
    {1, DType::I8},
    {2, DType::I16},
    {3, DType::I32},
    {4, DType::I64},
    {5, DType::F16},
    {6, DType::F32},
    {7, DType::F64},
    {11, DType::Bool},
    {15, DType::BF16},
    {27, DType::U16},
}};

int8_t scalar_type_of(DType dtype);
DType dtype_of_scalar_type(int64_t code);

}  // namespace hexcast::pte
