#include "hexcast/emit/method_builder.h"

#include "hexcast/aten/speller.h"
#include "hexcast/aten/spellings.h"
#include "hexcast/base/arena.h"
#include "hexcast/base/error.h"

namespace hexcast::emit {
namespace {

using Kind = pte::Value::Kind;
using torch::Argument;

pte::Value tensor_value(DType dtype, const Shape& shape) {
  return {.kind = Kind::Tensor, .dtype = dtype, .shape = shape};
}

}  // namespace

int32_t MethodBuilder::add_value(pte::Value value) {
  method_.values.push_back(std::move(value));
  return static_cast<int32_t>(method_.values.size() - 1);
}

int32_t MethodBuilder::tensor(ir::ValueId id) {
  if (!tensors_.contains(id)) {
    const ir::Value& value = graph_.values[id];
    pte::Value added =
        tensor_value(value.type.encoding ? value.type.encoding->grid.storage : value.type.dtype, value.type.shape);
    if (value.data && value.data->size() > 0) added.data = value.data->bytes();
    tensors_[id] = add_value(std::move(added));
  }
  return tensors_[id];
}

void MethodBuilder::add_delegate(const compiler::Segment& segment, pte::Delegate delegate) {
  pte::Indices arguments;
  for (const ir::ValueId id : segment.inputs) arguments.push_back(tensor(id));
  for (const ir::ValueId id : segment.outputs) arguments.push_back(tensor(id));
  method_.instructions.push_back({pte::Instruction::Kind::Delegate, method_.delegates.size(), arguments});
  method_.delegates.push_back(std::move(delegate));
}

int32_t MethodBuilder::argument(const Argument& source, const std::map<std::string, int32_t>& tensors) {
  switch (source.kind) {
    case Argument::Kind::Tensor: return tensors.at(source.text);
    case Argument::Kind::Int: return add_value({Kind::Int, source.integer});
    case Argument::Kind::Bool: return add_value({Kind::Bool, source.integer});
    case Argument::Kind::Float: return add_value({.kind = Kind::Double, .real = source.real});
    case Argument::Kind::String: return add_value({.kind = Kind::String, .text = source.text});
    case Argument::Kind::DType: return add_value({Kind::Int, pte::scalar_type_of(static_cast<DType>(source.integer))});
    case Argument::Kind::List: {
      const bool has_tensors = !source.items.empty() && source.items[0].kind == Argument::Kind::Tensor;
      pte::Value list = {has_tensors ? Kind::TensorList : Kind::IntList};
      for (const Argument& item : source.items) list.items.push_back(argument(item, tensors));
      return add_value(std::move(list));
    }
    default: return add_value({});
  }
}

void MethodBuilder::add_kernel(const pte::Kernel& kernel, pte::Indices arguments) {
  const size_t index = std::ranges::find(method_.kernels, kernel) - method_.kernels.begin();
  if (index == method_.kernels.size()) method_.kernels.push_back(kernel);
  method_.instructions.push_back({pte::Instruction::Kind::Kernel, index, std::move(arguments)});
}

void MethodBuilder::add_kernels(const compiler::Segment& segment) {
  aten::Speller speller(graph_);
  std::map<std::string, int32_t> tensors;
  for (const ir::ValueId id : segment.inputs) tensors[speller.add_input(id).text] = tensor(id);
  kernel_nodes_.resize(method_.instructions.size());
  for (const ir::Node* node : segment.nodes) {
    speller.spell(*node);
    kernel_nodes_.resize(method_.instructions.size() + speller.result().nodes.size(),
                         graph_.values[node->outputs[0]].name);
  }
  for (const auto& [name, meta] : speller.result().tensors) {
    if (!tensors.contains(name)) tensors[name] = add_value(tensor_value(*meta.dtype, meta.shape));
  }
  for (const auto& [name, data] : speller.constants()) method_.values[tensors[name]].data = data.bytes();
  for (const ir::ValueId id : segment.outputs) tensors_[id] = tensors.at(speller.tensor(id).text);

  for (const torch::Node& call : speller.result().nodes) {
    const aten::Spelling spelling = aten::spelling_of(call.target);
    pte::Indices arguments;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (spelling.parameters[i].in_kernel) arguments.push_back(argument(call.inputs[i].value, tensors));
    }
    for (const Argument& output : call.outputs) arguments.push_back(argument(output, tensors));
    arguments.push_back(argument(call.outputs.size() == 1 ? call.outputs[0] : Argument::list(call.outputs), tensors));
    add_kernel({spelling.kernel, spelling.kernel_overload}, arguments);
  }
}

int32_t MethodBuilder::copy_of(ir::ValueId id) {
  const int32_t copy = add_value(tensor_value(graph_.type(id).dtype, graph_.type(id).shape));
  add_kernel({"aten::clone", "out"}, {tensor(id), add_value({}), copy, copy});
  return copy;
}

void MethodBuilder::add_swap(int32_t a, int32_t b) {
  const int32_t spare = add_value({});
  for (const pte::Indices& move : {pte::Indices{a, spare}, {b, a}, {spare, b}}) {
    method_.instructions.push_back({pte::Instruction::Kind::Move, 0, move});
  }
}

bool MethodBuilder::is_computed(ir::ValueId id) const {
  return !graph_.is_constant(id) && std::ranges::count(graph_.inputs, id) == 0;
}

pte::Method MethodBuilder::finish(size_t changed_inputs, bool callers_memory) {
  // Each buffer has two places: a call reads one and fills the other, and then they change roles.
  pte::Indices state;
  for (size_t i = 0; i < graph_.initial_state.size(); ++i) {
    const ir::ValueId next = graph_.outputs[graph_.user_output_count() + i];
    state.push_back(tensor(graph_.inputs[graph_.user_input_count() + i]));
    method_.values[state.back()].data = graph_.initial_state[i].bytes();
    state.push_back(is_computed(next) && std::ranges::count(state, tensor(next)) == 0 ? tensor(next) : copy_of(next));
  }
  pte::Indices results;
  for (size_t i = 0; i < graph_.user_output_count(); ++i) {
    const ir::ValueId id = graph_.outputs[i];
    const size_t in_state = std::ranges::find(state, tensor(id)) - state.begin();
    const bool is_fresh = is_computed(id) && in_state == state.size() && std::ranges::count(results, tensor(id)) == 0;
    if (callers_memory && !is_fresh) {
      // A caller's memory must be filled by an instruction.
      results.push_back(copy_of(id));
    } else {
      // The caller reads after the swap, so finds a buffer's value in its other place.
      results.push_back(in_state < state.size() ? state[in_state ^ 1U] : tensor(id));
    }
  }
  for (size_t i = 0; i < state.size(); i += 2) add_swap(state[i], state[i + 1]);
  std::ranges::rotate(results, results.end() - static_cast<ptrdiff_t>(changed_inputs));
  method_.outputs = results;
  for (size_t i = 0; i < graph_.user_input_count(); ++i) method_.inputs.push_back(tensor(graph_.inputs[i]));
  plan_memory(state, callers_memory);
  return std::move(method_);
}

void MethodBuilder::plan_memory(const pte::Indices& state, bool callers_memory) {
  std::map<int32_t, Lifetime> lifetimes;
  const auto touch = [&](int32_t index, size_t step) {
    const pte::Value& value = method_.values[index];
    const bool is_constant = value.data && std::ranges::count(state, index) == 0;
    if (value.kind != Kind::Tensor || is_constant) return;
    Lifetime& lifetime =
        lifetimes.try_emplace(index, Lifetime{bytes_for(value.dtype, value.shape), step, step}).first->second;
    lifetime.first_step = std::min(lifetime.first_step, step);
    lifetime.last_step = std::max(lifetime.last_step, step);
  };
  const size_t end = method_.instructions.size();
  for (size_t step = 0; step < end; ++step) {
    for (const int32_t index : method_.instructions[step].arguments) {
      touch(index, step);
      for (const int32_t item : method_.values[index].items) touch(item, step);
    }
  }
  // A caller may set an input once and run many times.
  for (const pte::Indices* lasting :
       std::initializer_list<const pte::Indices*>{&method_.inputs, &method_.outputs, &state}) {
    for (const int32_t index : *lasting) {
      touch(index, 0);
      touch(index, end);
      if (callers_memory && lasting != &state) lifetimes.erase(index);
    }
  }

  std::vector<Lifetime> buffers;
  for (const auto& [index, lifetime] : lifetimes) buffers.push_back(lifetime);
  const ArenaPlan plan = plan_arena(buffers);
  size_t next = 0;
  for (const auto& [index, lifetime] : lifetimes) method_.values[index].offset = plan.offsets[next++];
  method_.arena_size = lifetimes.empty() ? 0 : std::max<size_t>(plan.size, 1);
}

}  // namespace hexcast::emit
