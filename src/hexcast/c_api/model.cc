#include <deque>

#include "hexcast/c_api/boundary.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/platforms/local_npu.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::c_api {

static_assert(HEXCAST_UINT16 == static_cast<int>(DType::U16) && HEXCAST_FLOAT64 == static_cast<int>(DType::F64));

/// A method with its description for C. It points into itself, so it never moves.
class LoadedMethod {
 public:
  LoadedMethod(const pte::Program& program, const pte::Method& source, const runtime::Platform& platform)
      : name_(source.name), runner_(source, platform), has_buffer_(runner_.inputs().size()) {
    const pte::Facts facts = pte::read_facts(program, name_);
    const size_t input_count = runner_.inputs().size();
    // `input_order` in another tool's file may be that of another method.
    const bool has_names = facts.input_names.size() == input_count;
    for (size_t i = 0; i < input_count; ++i)
      add_port(has_names ? facts.input_names[i] : format("input_{}", i), runner_.inputs()[i]);
    for (size_t i = 0; i < runner_.outputs().size(); ++i) add_port(format("output_{}", i), runner_.outputs()[i]);
    description_ = {name_.c_str(), input_count, ports_.data(), runner_.outputs().size(), ports_.data() + input_count};
  }

  const hexcast_method& description() const { return description_; }
  void reset() { runner_.reset(); }

  void bind(const char* name, void* data, size_t size) {
    const size_t index = find_port(name);
    const hexcast_port& port = ports_[index];
    if (size != port.byte_size)
      throw UsageError(format("{} needs {} bytes, but the buffer has {}", name, port.byte_size, size));
    if (size > 0) require_pointer(data, "data");
    if (const size_t width = size_of(static_cast<DType>(port.dtype)); reinterpret_cast<uintptr_t>(data) % width != 0)
      throw UsageError(format("the address of the buffer for {} must be a multiple of {}", name, width));
    runner_.bind(index, Bytes::borrow(data, size));
    note_buffer(index);
  }

  void* buffer(const char* name) {
    const size_t index = find_port(name);
    void* data = runner_.memory_of(index).mutable_data();
    note_buffer(index);
    return data;
  }

  void run() {
    for (size_t i = 0; i < has_buffer_.size(); ++i) {
      if (!has_buffer_[i])
        throw UsageError(format("the input {} has no values; bind a buffer to it, or ask for its own", ports_[i].name));
    }
    runner_.run_in_place();
  }

 private:
  void add_port(std::string name, const runtime::Port& port) {
    // An input of the PyTorch model may have an output's name.
    while (std::ranges::count(names_, name) > 0) name += '_';
    const bool is_quantized = !port.quantization.scales.empty() && !is_float(port.dtype);
    ports_.push_back({names_.emplace_back(std::move(name)).c_str(), static_cast<hexcast_dtype>(port.dtype),
                      port.shape.size(), port.shape.data(), port.byte_size(), is_quantized ? port.scale() : 0,
                      is_quantized ? port.zero_point() : 0});
  }

  size_t find_port(const char* name) const {
    require_pointer(name, "port");
    const size_t index = std::ranges::find(names_, std::string_view(name)) - names_.begin();
    if (index < names_.size()) return index;
    throw UsageError(format("{} has no port {}{}", name_, name, suggestion(name, {names_.begin(), names_.end()})));
  }

  void note_buffer(size_t index) {
    if (index < has_buffer_.size()) has_buffer_[index] = true;
  }

  std::string name_;
  runtime::Runner runner_;
  /// For each input: whether the caller has had a buffer to write it into.
  std::vector<bool> has_buffer_;
  std::deque<std::string> names_;
  std::vector<hexcast_port> ports_;
  hexcast_method description_ = {};
};

namespace {

/// A constant method has no inputs and no instructions, and returns facts about the program.
bool computes(const pte::Method& method) { return !method.instructions.empty() || !method.inputs.empty(); }

/// Gives the CPU's constants memory of their own. Qualcomm's libraries copy the binaries.
void copy_constants(pte::Program& program) {
  for (pte::Method& method : program.methods) {
    for (pte::Value& value : method.values) {
      if (value.data) value.data = Bytes::copy_of(value.data->text());
    }
  }
}

}  // namespace
}  // namespace hexcast::c_api

using namespace hexcast;
using namespace hexcast::c_api;

struct hexcast_model : Handle {
  using Handle::Handle;

  void load(const pte::Program& program) {
    npu.emplace(program, platforms::LocalNpu::Options{libraries()});
    const runtime::Platform platform = npu->platform();
    for (const pte::Method& method : program.methods) {
      if (computes(method)) methods.emplace_back(program, method, platform);
    }
    if (methods.empty()) fail("has no method that computes anything");
    npu->set_performance_mode(mode_or(npu->own_mode()));
  }

  /// Returns the number of methods if there is no such method.
  size_t index_of(const char* name) const {
    const std::string_view wanted = name != nullptr ? name : "forward";
    const auto is_it = [&](const LoadedMethod& method) { return method.description().name == wanted; };
    const size_t index = std::ranges::find_if(methods, is_it) - methods.begin();
    return name == nullptr && index == methods.size() ? 0 : index;
  }

  LoadedMethod& find(const char* name) {
    if (const size_t index = index_of(name); index < methods.size()) return methods[index];
    std::vector<std::string> names;
    for (const LoadedMethod& method : methods) names.emplace_back(method.description().name);
    throw UsageError(format("the model has no method {}; choose one of {}", name, join(names, ", ")));
  }

  std::optional<platforms::LocalNpu> npu;
  std::deque<LoadedMethod> methods;
};

hexcast_status hexcast_model_load(const char* path, const hexcast_options* options, hexcast_model** model) {
  return create(model, "model", options, [&](hexcast_model& created) {
    require_pointer(path, "path");
    const pte::Program program = pte::read_pte(path);
    with_context(path, [&] { created.load(program); });
  });
}

hexcast_status hexcast_model_load_memory(const void* data, size_t size, const hexcast_options* options,
                                         hexcast_model** model) {
  return create(model, "model", options, [&](hexcast_model& created) {
    require_pointer(data, "data");
    // The file's tables are aligned within it. An asset of an Android app may start anywhere.
    const bool is_aligned = reinterpret_cast<uintptr_t>(data) % alignof(std::max_align_t) == 0;
    with_context("the .pte in memory", [&] {
      pte::Program program = pte::parse_pte(is_aligned ? Bytes::borrow(data, size) : Bytes::copy_of(data, size));
      copy_constants(program);
      created.load(program);
    });
  });
}

void hexcast_model_free(hexcast_model* model) { delete model; }

size_t hexcast_model_method_count(const hexcast_model* model) { return model != nullptr ? model->methods.size() : 0; }

const hexcast_method* hexcast_model_method(const hexcast_model* model, size_t index) {
  return index < hexcast_model_method_count(model) ? &model->methods[index].description() : nullptr;
}

const hexcast_method* hexcast_model_find_method(const hexcast_model* model, const char* method) {
  return model != nullptr ? hexcast_model_method(model, model->index_of(method)) : nullptr;
}

hexcast_status hexcast_model_bind(hexcast_model* model, const char* method, const char* port, void* data, size_t size) {
  return call_on(model, [&] { model->find(method).bind(port, data, size); });
}

hexcast_status hexcast_model_buffer(hexcast_model* model, const char* method, const char* port, void** data) {
  return call_on(model, [&] {
    require_pointer(static_cast<void*>(data), "data");
    *data = model->find(method).buffer(port);
  });
}

hexcast_status hexcast_model_run(hexcast_model* model, const char* method) {
  return call_on(model, [&] { model->find(method).run(); });
}

hexcast_status hexcast_model_reset(hexcast_model* model) {
  return call_on(model, [&] {
    for (LoadedMethod& method : model->methods) method.reset();
  });
}

hexcast_status hexcast_model_set_performance_mode(hexcast_model* model, int32_t mode) {
  return call_on(model, [&] { model->npu->set_performance_mode(Handle::resolve_mode(mode, model->npu->own_mode())); });
}
