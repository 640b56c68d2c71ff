#pragma once

#include <set>

#include "hexcast/base/error.h"
#include "hexcast/formats/torch/program.h"
#include "hexcast/ir/rewrite.h"

namespace hexcast::aten {

using ir::Var;
using ir::Vars;

/// The IR computes in float32, whatever float dtype the model names.
constexpr DType working_type(DType dtype) { return is_float(dtype) ? DType::F32 : dtype; }

/// Returns a scope's name for the real (0) or imaginary (1) part of a tensor. PyTorch's own names have no dot.
inline std::string part_name(const std::string& tensor, int64_t part) { return tensor + (part == 0 ? ".re" : ".im"); }

/// What a call can ask of the import that it is part of.
class Scope {
 public:
  virtual ~Scope() = default;
  virtual ir::Builder& builder() = 0;
  /// Returns the current value of a tensor, after all writes so far. A complex tensor has an extra axis for its parts.
  virtual Var tensor(const std::string& name) = 0;
  virtual void write(const std::string& name, Var value) = 0;
  /// Returns a symbol's value: a number, or a tensor of one element if the number depends on data.
  virtual const torch::Argument& symbol(const std::string& name) = 0;
  virtual const torch::TensorMeta& meta(const std::string& name) = 0;

  /// Maps the integers that a quantize operator made to the quantized value that they stand for.
  std::map<ir::ValueId, Var> quantized_sources;
};

/// One ATen call, with its arguments by their schema names. An archive leaves out arguments that have their default
/// value, so each getter takes the default. An argument that is None counts as left out.
class Call {
 public:
  Call(const torch::Node& node, Scope& scope);

  ir::Builder& builder() const { return scope_.builder(); }
  Scope& scope() const { return scope_; }
  /// The operator's base name: "add" for aten.add_.Tensor, and "view" for aten.view_copy.default.
  const std::string& name() const { return name_; }
  const std::string& overload() const { return overload_; }
  bool is_in_place() const { return is_in_place_; }
  bool is_copy() const { return is_copy_; }

  bool has(std::string_view name) { return find(name) != nullptr || operands_.contains(name); }
  bool has_tensor(std::string_view name);
  /// The name of the first argument, which operators call self, input or x.
  std::string_view first() const;

  Var self() { return tensor(first()); }
  /// A number becomes a constant of rank 0.
  Var tensor(std::string_view name);
  Var floats(std::string_view name) { return cast(tensor(name), DType::F32); }
  std::optional<Var> maybe_tensor(std::string_view name);
  Vars tensors(std::string_view name);
  std::vector<std::optional<Var>> maybe_tensors(std::string_view name);

  int64_t integer(std::string_view name) { return to_integer(get(name)); }
  int64_t integer(std::string_view name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  double real(std::string_view name) { return to_real(get(name)); }
  double real(std::string_view name, double fallback) { return has(name) ? real(name) : fallback; }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  std::string text(std::string_view name, std::string_view fallback = "");
  /// One number counts as a list of one; a missing list is empty.
  Ints integers(std::string_view name);
  /// Returns `count` integers. A single number is repeated `count` times.
  Ints integers(std::string_view name, int64_t count, const Ints& fallback);
  std::vector<double> reals(std::string_view name);
  /// Reads an axis of the first argument, and resolves a negative one.
  int64_t axis(std::string_view name, int64_t fallback = 0) {
    return ir::resolve_axis(integer(name, fallback), self().rank());
  }

  /// Marks arguments as read. Use it for those that cannot change the result of inference.
  void ignore(std::initializer_list<std::string_view> names);
  /// Fails if the conversion never looked at an argument.
  void check_all_read() const;

  using Operands = std::map<std::string, Vars, std::less<>>;
  /// Converts this call as if it called the named operator, with other tensors in place of some arguments.
  Var convert_as(std::string_view name, Operands operands);

  bool is_complex(std::string_view name);
  /// Returns the real (0) or imaginary (1) part of a tensor or a number. The argument need not be complex.
  Var part(const torch::Argument& argument, int64_t index) const;

  /// Returns the dtype that PyTorch gave the first result, or its parts if it is complex. Any float becomes float32.
  DType result_type() const;
  const torch::TensorMeta& meta(std::string_view name) { return scope_.meta(get(name).text); }
  const torch::Argument& get(std::string_view name);

 private:
  const torch::Argument* find(std::string_view name);
  const torch::Argument& resolve(const torch::Argument& argument) const;
  Var to_tensor(const torch::Argument& argument) const;
  torch::Argument to_number(const torch::Argument& argument) const;
  int64_t to_integer(const torch::Argument& argument) const;
  double to_real(const torch::Argument& argument) const;

  const torch::Node& node_;
  Scope& scope_;
  std::string name_;
  std::string overload_;
  bool is_in_place_ = false;
  bool is_copy_ = false;
  Operands operands_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace hexcast::aten
