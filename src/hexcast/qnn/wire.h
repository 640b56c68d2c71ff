#pragma once

#include <span>
#include <tuple>
#include <type_traits>

#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/graph.h"

// How hexcast and its worker talk. Both are built together, so nothing is versioned. A request is a Request and its
// arguments; a reply is an error text, then the result if that text is empty.

namespace hexcast::qnn::wire {

enum class Request : uint8_t {
  Open,
  Validate,
  BeginBinary,
  AddGraph,
  FinishBinary,
  Describe,
  Load,
  Execute,
  Profile,
  Release
};

template <class T, class Struct>
concept Is = std::is_same_v<std::remove_const_t<T>, Struct>;

auto fields(Is<Chip> auto& x) { return std::tie(x.name, x.soc_model, x.arch, x.vtcm_mb); }
auto fields(Is<Quantization> auto& x) { return std::tie(x.scales, x.zero_points, x.axis, x.bits, x.block_multiples); }
auto fields(Is<TensorSpec> auto& x) { return std::tie(x.name, x.kind, x.type, x.shape, x.quantization, x.data); }
auto fields(Is<Parameter> auto& x) { return std::tie(x.name, x.type, x.shape, x.words); }
auto fields(Is<Operation> auto& x) { return std::tie(x.name, x.type, x.parameters, x.inputs, x.outputs); }
auto fields(Is<Graph> auto& x) { return std::tie(x.name, x.tensors, x.operations); }

auto fields(Is<ProfileEvent> auto& x) { return std::tie(x.name, x.value); }
auto fields(Is<GraphInfo> auto& x) { return std::tie(x.name, x.inputs, x.outputs); }
auto fields(Is<BinaryInfo> auto& x) { return std::tie(x.sdk_version, x.soc_model, x.arch, x.graphs); }

template <class Pipe, class T>
void send(Pipe& pipe, const T& value) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    pipe.write(std::as_bytes(std::span(&value, 1)));
  } else if constexpr (requires { fields(value); }) {
    std::apply([&](const auto&... each) { (send(pipe, each), ...); }, fields(value));
  } else if constexpr (std::is_trivially_copyable_v<std::remove_cvref_t<decltype(*value.data())>>) {
    send(pipe, value.size());
    pipe.write(std::as_bytes(std::span(value.data(), value.size())));
  } else {
    send(pipe, value.size());
    for (const auto& item : value) send(pipe, item);
  }
}

template <class T, class Pipe>
T receive(Pipe& pipe) {
  T value = {};
  if constexpr (std::is_trivially_copyable_v<T>) {
    pipe.read(std::as_writable_bytes(std::span(&value, 1)));
  } else if constexpr (requires { fields(value); }) {
    std::apply([&]<class... Fields>(Fields&... each) { ((each = receive<Fields>(pipe)), ...); }, fields(value));
  } else if constexpr (std::is_same_v<T, Bytes>) {
    value = Bytes::allocate(receive<size_t>(pipe));
    pipe.read({value.mutable_data(), value.size()});
  } else if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
    value.resize(receive<size_t>(pipe));
    pipe.read(std::as_writable_bytes(std::span(value)));
  } else {
    value.resize(receive<size_t>(pipe));
    for (auto& item : value) item = receive<typename T::value_type>(pipe);
  }
  return value;
}

}  // namespace hexcast::qnn::wire
