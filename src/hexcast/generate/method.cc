#include "hexcast/generate/method.h"

#include "hexcast/base/error.h"

namespace hexcast::generate {
namespace {

/// Whether the port is like `model`, but for its number of slots.
bool is_cache_like(const runtime::Port& port, const runtime::Port& model, bool holds_keys, int64_t slots) {
  const int64_t rank = std::ssize(model.shape);
  return rank >= 2 && element_count(model.shape) > 0 &&
         port.shape == with_item(model.shape, rank - (holds_keys ? 1 : 2), slots) && port.dtype == model.dtype;
}

bool has_leading_ports(const Method& method, size_t mask_count) {
  const auto holds_indices = [&](const runtime::Port& port) {
    return (port.dtype == DType::I32 || port.dtype == DType::I64) && element_count(port.shape) == method.width();
  };
  const auto is_mask = [&](const runtime::Port& port) {
    return port.shape.size() >= 2 && port.shape.end()[-2] == method.width() && port.shape.back() == method.context() &&
           element_count(port.shape) == method.width() * method.context();
  };
  if (method.inputs[1].shape.empty() || method.outputs[0].shape.empty()) return false;
  return method.width() > 0 && method.cache_slots() >= 0 && method.vocabulary() > 0 &&
         holds_indices(method.inputs[0]) && holds_indices(method.inputs[mask_count + 1]) &&
         std::ranges::all_of(std::span(method.inputs).subspan(1, mask_count), is_mask) &&
         element_count(method.outputs[0].shape) == method.width() * method.vocabulary();
}

/// A recurrent state adds one input that has no output: the index of the last token that enters the state.
PortCounts count_ports(const Method& method, size_t mask_count) {
  PortCounts counts = {mask_count + 2};
  const auto fail_on_ports = [] {
    fail("a method does not take tokens, masks, positions and one KV cache input for each KV cache output");
  };
  if (method.outputs.empty()) fail_on_ports();
  if (method.inputs.size() == counts.leading + method.outputs.size()) {
    const std::span<const runtime::Port> rest = std::span(method.inputs).subspan(counts.leading);
    const auto index = std::ranges::find(rest, DType::I32, &runtime::Port::dtype);
    if (rest.end() - index < 2 || element_count(index->shape) != 1) fail_on_ports();
    counts.states = rest.end() - index - 1;
  } else if (method.inputs.size() != counts.leading + method.outputs.size() - 1) {
    fail_on_ports();
  }
  counts.caches = method.outputs.size() - 1 - counts.states;
  if (counts.caches % 2 != 0 || !has_leading_ports(method, mask_count)) fail_on_ports();
  return counts;
}

}  // namespace

PortCounts check_methods(const std::vector<Method>& methods, size_t mask_count) {
  const Method& first = methods.at(0);
  const PortCounts counts = count_ports(first, mask_count);
  for (const Method& method : methods) {
    const PortCounts own = count_ports(method, mask_count);
    if (own.caches != counts.caches || own.states != counts.states || method.vocabulary() != first.vocabulary())
      fail("its methods are not those of one language model");
    for (size_t i = 0; i < counts.caches; ++i) {
      const runtime::Port& model = first.inputs[counts.leading + i];
      const bool holds_keys = i < counts.caches / 2;
      if (!is_cache_like(method.inputs[counts.leading + i], model, holds_keys, method.cache_slots()) ||
          !is_cache_like(method.outputs[1 + i], model, holds_keys, method.width()))
        fail("its methods do not agree on the shape and the dtype of the KV cache");
    }
    for (auto from_end = static_cast<int64_t>(counts.states); from_end > 0; --from_end) {
      const auto is_state = [&](const runtime::Port& port) {
        return port.shape == first.inputs.end()[-from_end].shape && port.dtype == DType::F32;
      };
      if (!is_state(method.inputs.end()[-from_end]) || !is_state(method.outputs.end()[-from_end]))
        fail("its methods do not agree on the shape and the dtype of the recurrent state");
    }
  }
  return counts;
}

}  // namespace hexcast::generate
