#include <program_generated.h>

#include <set>

#include "hexcast/base/error.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/formats/pte/qnn_delegate.h"

namespace hexcast::pte {
namespace {

using Kind = Value::Kind;

[[noreturn]] void fail_as_damaged() { fail("the program is cut short or damaged; copy or compile it again"); }

template <class T>
const T& required(const T* field) {
  if (field == nullptr) fail_as_damaged();
  return *field;
}

template <class T>
auto item(const flatbuffers::Vector<T>* list, size_t index) {
  if (index >= required(list).size()) fail_as_damaged();
  return list->Get(index);
}

/// An absent list is an empty one.
template <class To, class From>
std::vector<To> copy(const flatbuffers::Vector<From>* list) {
  return list == nullptr ? std::vector<To>() : std::vector<To>(list->begin(), list->end());
}

template <class T>
std::vector<const T*> tables(const flatbuffers::Vector<flatbuffers::Offset<T>>* list) {
  return copy<const T*>(list);
}

void check_indices(const Indices& indices, const Method& method, int32_t lowest = 0) {
  for (const int32_t index : indices) {
    if (index < lowest || index >= std::ssize(method.values)) fail_as_damaged();
  }
}

class Reader {
 public:
  explicit Reader(const Bytes& file) : file_(file) {
    const bool has_header = file.size() >= 32 && file.text().substr(8, 4) == "eh00";
    const Bytes table = has_header ? file.slice(0, file.read<uint64_t>(16)) : file;
    if (has_header) segments_start_ = file.read<uint64_t>(24);
    if (table.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) fail_as_damaged();
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(table.data()), table.size());
    if (!wire::VerifyProgramBuffer(verifier)) fail_as_damaged();
    root_ = wire::GetProgram(table.data());
  }

  Program read() const {
    Program program;
    for (const wire::Method* method : tables(root_->methods())) program.methods.push_back(read_method(*method));
    return program;
  }

 private:
  Bytes segment(size_t index) const {
    const wire::Segment* place = item(root_->segments(), index);
    return file_.slice(segments_start_).slice(place->offset(), place->size());
  }

  Bytes inline_bytes(const flatbuffers::Vector<uint8_t>* bytes) const {
    const flatbuffers::Vector<uint8_t>& present = required(bytes);
    return file_.slice(reinterpret_cast<const std::byte*>(present.data()) - file_.data(), present.size());
  }

  Bytes tensor_data(const wire::Tensor& tensor) const {
    const wire::SegmentParts* parts = root_->constants();
    if (tensor.placement() != nullptr) {
      parts = item(root_->state(), tensor.extras() != nullptr ? tensor.extras()->state_segment() : 0);
    }
    if (parts == nullptr || required(parts->offsets()).empty()) {
      return inline_bytes(item(root_->inline_constants(), tensor.data_index())->bytes());
    }
    return segment(parts->segment()).slice(item(parts->offsets(), tensor.data_index()));
  }

  Value read_tensor(const wire::Tensor& tensor) const {
    if (tensor.extras() != nullptr && tensor.extras()->is_external() != 0) {
      fail("keeps its weights in a separate .ptd file; export it with the weights inside");
    }
    Value value = {.kind = Kind::Tensor, .dtype = dtype_of_scalar_type(tensor.dtype())};
    value.shape = copy<int64_t>(tensor.sizes());
    if (copy<int64_t>(tensor.axis_order()) != sequence(0, std::ssize(value.shape))) {
      fail("has a tensor in channels-last memory order; export it from contiguous inputs");
    }
    if (const wire::Placement* place = tensor.placement()) {
      value.offset = uint64_t{place->offset_high()} << 32 | place->offset_low();
    }
    if (tensor.data_index() > 0) {
      value.data = tensor_data(tensor).slice(0, bytes_for(value.dtype, value.shape));
    }
    return value;
  }

  Value read_value(const wire::Value& value) const {
    if (const auto* tensor = value.content_as_Tensor()) return read_tensor(*tensor);
    if (const auto* integer = value.content_as_Integer()) return {Kind::Int, integer->value()};
    if (const auto* flag = value.content_as_Flag()) return {Kind::Bool, flag->value() ? 1 : 0};
    if (const auto* real = value.content_as_Real()) return {.kind = Kind::Double, .real = real->value()};
    if (const auto* text = value.content_as_Text()) return {.kind = Kind::String, .text = GetString(text->value())};
    if (const auto* list = value.content_as_Integers()) {
      return {.kind = Kind::IntList, .items = copy<int32_t>(list->value_indices())};
    }
    if (const auto* list = value.content_as_Tensors()) {
      return {.kind = Kind::TensorList, .items = copy<int32_t>(list->value_indices())};
    }
    if (const auto* list = value.content_as_MaybeTensors()) {
      return {.kind = Kind::OptionalTensorList, .items = copy<int32_t>(list->value_indices())};
    }
    return {value.content_type() == wire::Content::Nothing ? Kind::None : Kind::Other};
  }

  Delegate read_delegate(const wire::Delegate& delegate) const {
    const wire::PayloadPlace& place = required(delegate.payload());
    Delegate result = {GetString(delegate.backend())};
    result.payload = place.in_segment() != 0 ? segment(place.index())
                                             : inline_bytes(item(root_->inline_payloads(), place.index())->bytes());
    if (const auto settings = tables(delegate.settings()); !settings.empty()) {
      result.setting_key = GetString(settings.front()->key());
      result.setting = Bytes::copy_of(inline_bytes(settings.front()->value()).text());
    }
    return result;
  }

  static Instruction read_instruction(const wire::Instruction& instruction, const Method& method) {
    Instruction result = {Instruction::Kind::Other, 0, {}};
    if (const auto* call = instruction.action_as_KernelCall()) {
      result = {Instruction::Kind::Kernel, static_cast<size_t>(call->kernel()), copy<int32_t>(call->arguments())};
      if (result.index >= method.kernels.size()) fail_as_damaged();
    }
    if (const auto* call = instruction.action_as_DelegateCall()) {
      result = {Instruction::Kind::Delegate, static_cast<size_t>(call->delegate()), copy<int32_t>(call->arguments())};
      if (result.index >= method.delegates.size()) fail_as_damaged();
    }
    if (const auto* move = instruction.action_as_Move())
      result = {Instruction::Kind::Move, 0, {move->from(), move->to()}};
    check_indices(result.arguments, method);
    return result;
  }

  Method read_method(const wire::Method& source) const {
    Method method = {GetString(source.name())};
    for (const wire::Value* value : tables(source.values())) method.values.push_back(read_value(*value));
    for (const Value& value : method.values) {
      check_indices(value.items, method, value.kind == Kind::OptionalTensorList ? -1 : 0);
    }
    method.inputs = copy<int32_t>(source.inputs());
    method.outputs = copy<int32_t>(source.outputs());
    check_indices(method.inputs, method);
    check_indices(method.outputs, method);
    for (const wire::Kernel* kernel : tables(source.kernels())) {
      method.kernels.push_back({GetString(kernel->name()), GetString(kernel->overload())});
    }
    for (const wire::Delegate* delegate : tables(source.delegates()))
      method.delegates.push_back(read_delegate(*delegate));
    for (const wire::Chain* chain : tables(source.chains())) {
      for (const wire::Instruction* instruction : tables(chain->instructions())) {
        method.instructions.push_back(read_instruction(*instruction, method));
      }
    }
    for (const uint64_t size : copy<uint64_t>(source.arena_sizes())) method.arena_size += size;
    if (const wire::Nesting* nesting = source.nesting()) {
      method.input_nesting = GetString(nesting->inputs());
      method.output_nesting = GetString(nesting->outputs());
    }
    return method;
  }

  Bytes file_;
  uint64_t segments_start_ = 0;
  const wire::Program* root_ = nullptr;
};

/// A damaged binary makes Qualcomm's libraries crash, hang or answer wrongly. Only our own files can be checked.
void check_binaries(const Program& program) {
  const bool has_hashes = is_from_hexcast(program);
  // A language model's methods share their binaries.
  std::set<const std::byte*> checked;
  for (const Method& method : program.methods) {
    for (const Delegate& delegate : method.delegates) {
      if (checked.insert(delegate.payload.data()).second && is_damaged(delegate, has_hashes)) fail_as_damaged();
    }
  }
}

}  // namespace

DType dtype_of_scalar_type(int64_t code) {
  for (const auto& [known, dtype] : kScalarTypes) {
    if (known == code) return dtype;
  }
  fail("has a tensor with the dtype code {}, which hexcast does not know", code);
}

bool is_pte(const Bytes& file) { return file.size() >= 8 && file.text().substr(4, 4) == wire::ProgramIdentifier(); }

Program parse_pte(const Bytes& file) {
  if (!is_pte(file)) fail("is not an ExecuTorch program; `hexcast compile` writes one");
  Program program = Reader(file).read();
  check_format_version(program);
  check_binaries(program);
  return program;
}

Program read_pte(const Path& path) {
  const Bytes file = map_file(path);
  return with_context(path.string(), [&] { return parse_pte(file); });
}

}  // namespace hexcast::pte
