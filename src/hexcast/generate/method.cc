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

}  // namespace

void check_methods(const std::vector<Method>& methods, size_t mask_count) {
  const size_t leading = mask_count + 2;
  const Method& first = methods.at(0);
  for (const Method& method : methods) {
    if (method.outputs.size() % 2 != 1 || method.inputs.size() != leading + method.outputs.size() - 1 ||
        !has_leading_ports(method, mask_count))
      fail("a method does not take tokens, masks, positions and one KV cache input for each KV cache output");
    if (method.inputs.size() != first.inputs.size() || method.vocabulary() != first.vocabulary())
      fail("its methods are not those of one language model");
    const size_t caches = method.outputs.size() - 1;
    for (size_t i = 0; i < caches; ++i) {
      const runtime::Port& model = first.inputs[leading + i];
      const runtime::Port& input = method.inputs[leading + i];
      if (!is_cache_like(input, model, i < caches / 2, method.cache_slots()) ||
          !is_cache_like(method.outputs[1 + i], model, i < caches / 2, method.width()))
        fail("its methods do not agree on the shape and the dtype of the KV cache");
    }
  }
}

}  // namespace hexcast::generate
