#include "hexcast/platforms/foreign_kernels.h"

#include "hexcast/aten/import.h"
#include "hexcast/aten/spellings.h"
#include "hexcast/base/error.h"

namespace hexcast::platforms {
namespace {

using Kind = pte::Value::Kind;
using torch::Argument;

class OneNodeProgram {
 public:
  explicit OneNodeProgram(const pte::Method& method) : method_(method) {}

  Argument input(int32_t index, bool is_nested = false) {
    if (index < 0) return {};
    const pte::Value& value = method_.values[index];
    switch (value.kind) {
      case Kind::None: return {};
      case Kind::Int: return Argument::of_int(value.integer);
      case Kind::Bool: return Argument::of_bool(value.integer != 0);
      case Kind::Double: return Argument::of_float(value.real);
      case Kind::String: return Argument::of_string(value.text);
      case Kind::Tensor:
        inputs_.push_back(index);
        program_.input_roles.emplace_back();
        return program_.graph.inputs.emplace_back(declare(index));
      default: break;
    }
    if (value.kind == Kind::Other || is_nested) fail("has an argument that hexcast cannot read");
    Argument list = Argument::list({});
    for (const int32_t item : value.items) list.items.push_back(input(item, true));
    return list;
  }

  runtime::KernelGraph finish(torch::Node node, const pte::Indices& results) {
    for (const int32_t index : results) node.outputs.push_back(declare(index));
    program_.graph.outputs = node.outputs;
    program_.output_roles.resize(results.size());
    program_.graph.nodes = {std::move(node)};
    return {aten::import_program(program_).graph, inputs_, results};
  }

 private:
  Argument declare(int32_t index) {
    const std::string name = format("tensor_{}", program_.graph.tensors.size());
    const pte::Value& value = method_.values[index];
    program_.graph.tensors[name] = {value.dtype, value.shape, dense_strides(value.shape)};
    return Argument::tensor(name);
  }

  const pte::Method& method_;
  torch::Program program_;
  pte::Indices inputs_;
};

}  // namespace

runtime::KernelGraph read_foreign_kernel(const pte::Method& method, const pte::Instruction& call) {
  const pte::Kernel& kernel = method.kernels[call.index];
  const pte::Indices& arguments = call.arguments;
  const pte::Indices results = runtime::results_of(method, call);
  const aten::Spelling spelling = aten::spelling_of_kernel(kernel.name, kernel.overload);
  OneNodeProgram program(method);
  torch::Node node = {spelling.target, {}, {}};
  for (const aten::Spelling::Parameter& parameter : spelling.parameters) {
    if (parameter.in_kernel && node.inputs.size() + 1 < arguments.size())
      node.inputs.push_back({parameter.name, program.input(arguments[node.inputs.size()])});
  }
  // The arguments after the parameters must be results, or else hexcast's signature for this kernel is wrong.
  for (size_t i = node.inputs.size(); i + 1 < arguments.size(); ++i) {
    if (std::ranges::count(results, arguments[i]) == 0 && method.values[arguments[i]].items != results) {
      fail("calls the CPU kernel {}.{}, which hexcast cannot run; compile the model with hexcast", kernel.name,
           kernel.overload);
    }
  }
  return program.finish(std::move(node), results);
}

}  // namespace hexcast::platforms
