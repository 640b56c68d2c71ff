#include <program_generated.h>

#include <map>

#include "hexcast/base/error.h"
#include "hexcast/formats/pte/program.h"

namespace hexcast::pte {
namespace {

using flatbuffers::Offset;
using Kind = Value::Kind;

/// Context binaries must be aligned to 256 bytes.
constexpr uint64_t kAlignment = 256;
constexpr uint32_t kHeaderSize = 32;
constexpr size_t kConstantSegment = 0;
constexpr size_t kStateSegment = 1;

struct Segment {
  /// Returns the part's index.
  uint32_t add(const Bytes& part) {
    constexpr uint64_t kTensorAlignment = 16;
    offsets.push_back(round_up(size, kTensorAlignment));
    parts.push_back(part);
    size = offsets.back() + part.size();
    return parts.size() - 1;
  }

  // Index 0 is reserved: it stands for no data.
  std::vector<uint64_t> offsets = {0};
  std::vector<Bytes> parts = {Bytes()};
  uint64_t size = 0;
  uint64_t start = 0;
};

class Writer {
 public:
  void write(const Path& path, const Program& program) {
    const std::string table = build_table(program);
    const uint64_t table_size = table.size() + kHeaderSize;
    const uint64_t segments_start = round_up(table_size, kAlignment);
    const uint64_t segments_size = segments_.back().start + segments_.back().size;

    // The extended header goes in after the identifier, so the root moves by its size.
    std::string head;
    append_raw(head, flatbuffers::ReadScalar<uint32_t>(table.data()) + kHeaderSize);
    head += table.substr(4, 4) + "eh00";
    append_raw(head, kHeaderSize);
    append_raw(head, table_size);
    append_raw(head, segments_start);
    append_raw(head, segments_size);
    head += table.substr(8);
    head.resize(segments_start);

    OutputFile file(path);
    // The last segment can be empty, and the file must still reach it.
    file.write_at(segments_start + segments_size - 1, std::string(1, '\0'));
    file.write_at(0, head);
    for (const Segment& segment : segments_) {
      for (size_t i = 0; i < segment.parts.size(); ++i) {
        file.write_at(segments_start + segment.start + segment.offsets[i], segment.parts[i].text());
        segment.parts[i].release_pages();
      }
    }
    file.commit();
  }

 private:
  std::string build_table(const Program& program) {
    std::vector<Offset<wire::Method>> methods;
    for (const Method& method : program.methods) methods.push_back(add_method(method));

    std::vector<Offset<wire::Segment>> places;
    uint64_t end = 0;
    for (Segment& segment : segments_) {
      segment.start = round_up(end, kAlignment);
      end = segment.start + segment.size;
      places.push_back(wire::CreateSegment(builder_, segment.start, segment.size));
    }
    const auto parts = [&](size_t index) {
      return wire::CreateSegmentPartsDirect(builder_, index, &segments_[index].offsets);
    };
    const std::vector<Offset<wire::SegmentParts>> state = {parts(kStateSegment)};
    const std::vector<Offset<wire::Blob>> none;
    const auto root =
        wire::CreateProgramDirect(builder_, 0, &methods, &none, &none, &places, parts(kConstantSegment), &state);
    wire::FinishProgramBuffer(builder_, root);
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

  /// Methods that share a constant share its bytes in the file.
  uint32_t add_constant(const Bytes& data) {
    const auto [known, is_new] = constants_.try_emplace({data.data(), data.size()});
    if (is_new) known->second = segments_[kConstantSegment].add(data);
    return known->second;
  }

  Offset<wire::Tensor> add_tensor(const Value& value) {
    const std::vector<int32_t> sizes(value.shape.begin(), value.shape.end());
    const Ints axes = sequence(0, std::ssize(sizes));
    const std::vector<uint8_t> order(axes.begin(), axes.end());
    Offset<wire::Placement> placement;
    if (value.offset) placement = wire::CreatePlacement(builder_, 1, *value.offset, *value.offset >> 32);
    uint32_t data = 0;
    if (value.data) data = value.offset ? segments_[kStateSegment].add(*value.data) : add_constant(*value.data);
    return wire::CreateTensorDirect(builder_, scalar_type_of(value.dtype), 0, &sizes, &order, false, data, placement);
  }

  template <class Table>
  Offset<wire::Value> wrap(Offset<Table> content) {
    return wire::CreateValue(builder_, wire::ContentTraits<Table>::enum_value, content.Union());
  }

  Offset<wire::Value> add_value(const Value& value) {
    switch (value.kind) {
      case Kind::None: return wrap(wire::CreateNothing(builder_));
      case Kind::Int: return wrap(wire::CreateInteger(builder_, value.integer));
      case Kind::Bool: return wrap(wire::CreateFlag(builder_, value.integer != 0));
      case Kind::Double: return wrap(wire::CreateReal(builder_, value.real));
      case Kind::String: return wrap(wire::CreateText(builder_, builder_.CreateString(value.text)));
      case Kind::Tensor: return wrap(add_tensor(value));
      case Kind::IntList: {
        const Ints items(value.items.begin(), value.items.end());
        return wrap(wire::CreateIntegersDirect(builder_, &items));
      }
      case Kind::TensorList: return wrap(wire::CreateTensorsDirect(builder_, &value.items));
      case Kind::OptionalTensorList: return wrap(wire::CreateMaybeTensorsDirect(builder_, &value.items));
      case Kind::Other: break;
    }
    fail("internal error: a value cannot be written to a .pte");
  }

  Offset<wire::Instruction> add_instruction(const Instruction& instruction) {
    const auto index = static_cast<int32_t>(instruction.index);
    if (instruction.kind == Instruction::Kind::Kernel) {
      const auto call = wire::CreateKernelCallDirect(builder_, index, &instruction.arguments);
      return wire::CreateInstruction(builder_, wire::Action::KernelCall, call.Union());
    }
    if (instruction.kind == Instruction::Kind::Move) {
      const auto move = wire::CreateMove(builder_, instruction.arguments.at(0), instruction.arguments.at(1));
      return wire::CreateInstruction(builder_, wire::Action::Move, move.Union());
    }
    const auto call = wire::CreateDelegateCallDirect(builder_, index, &instruction.arguments);
    return wire::CreateInstruction(builder_, wire::Action::DelegateCall, call.Union());
  }

  Offset<wire::Delegate> add_delegate(const Delegate& delegate) {
    // Methods that share a binary share its segment.
    const auto [known, is_new] = payload_segments_.emplace(delegate.payload.data(), segments_.size());
    if (is_new) segments_.emplace_back().add(delegate.payload);
    const std::vector<uint8_t> bytes(delegate.setting.text().begin(), delegate.setting.text().end());
    const std::vector settings = {wire::CreateSettingDirect(builder_, delegate.setting_key.c_str(), &bytes)};
    const auto place = wire::CreatePayloadPlace(builder_, 1, known->second);
    return wire::CreateDelegateDirect(builder_, delegate.backend.c_str(), place, &settings);
  }

  Offset<wire::Method> add_method(const Method& method) {
    std::vector<Offset<wire::Value>> values;
    for (const Value& value : method.values) values.push_back(add_value(value));
    std::vector<Offset<wire::Instruction>> instructions;
    for (const Instruction& instruction : method.instructions) instructions.push_back(add_instruction(instruction));
    std::vector<Offset<wire::Kernel>> kernels;
    for (const Kernel& kernel : method.kernels) {
      kernels.push_back(wire::CreateKernelDirect(builder_, kernel.name.c_str(), kernel.overload.c_str()));
    }
    std::vector<Offset<wire::Delegate>> delegates;
    for (const Delegate& delegate : method.delegates) delegates.push_back(add_delegate(delegate));

    const std::vector chains = {wire::CreateChainDirect(builder_, &method.inputs, &method.outputs, &instructions)};
    const auto nesting =
        wire::CreateNestingDirect(builder_, method.input_nesting.c_str(), method.output_nesting.c_str());
    // Arena 0 is reserved.
    const Ints arena_sizes = method.arena_size > 0 ? Ints{0, static_cast<int64_t>(method.arena_size)} : Ints{0};
    return wire::CreateMethodDirect(builder_, method.name.c_str(), nesting, &values, &method.inputs, &method.outputs,
                                    &chains, &kernels, &delegates, &arena_sizes);
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Segment> segments_ = std::vector<Segment>(2);
  std::map<const std::byte*, size_t> payload_segments_;
  std::map<std::pair<const std::byte*, size_t>, uint32_t> constants_;
};

}  // namespace

int8_t scalar_type_of(DType dtype) {
  return std::ranges::find(kScalarTypes, dtype, &std::pair<int8_t, DType>::second)->first;
}

void write_pte(const Path& path, const Program& program) { Writer().write(path, program); }

}  // namespace hexcast::pte
