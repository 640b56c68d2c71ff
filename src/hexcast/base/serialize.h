#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <type_traits>

#include "hexcast/base/bytes.h"

// Serializes plain data as bytes, for a reader of the same build of hexcast. A sink has `write`, and a source has
// `read`; both take a span of bytes. A struct takes part through a function `fields` in its own namespace, which ties
// its members.

namespace hexcast {

template <class T, class Struct>
concept Is = std::is_same_v<std::remove_const_t<T>, Struct>;

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;

/// Equal values give equal bytes, as no padding is sent.
template <class Sink, class T>
void send(Sink& sink, const T& value) {
  if constexpr (Scalar<T>) {
    sink.write(std::as_bytes(std::span(&value, 1)));
  } else if constexpr (Optional<T>) {
    send(sink, value.has_value());
    if (value) send(sink, *value);
  } else if constexpr (requires { fields(value); }) {
    std::apply([&](const auto&... each) { (send(sink, each), ...); }, fields(value));
  } else if constexpr (Scalar<std::remove_cvref_t<decltype(*value.data())>>) {
    send(sink, value.size());
    sink.write(std::as_bytes(std::span(value.data(), value.size())));
  } else {
    send(sink, value.size());
    for (const auto& item : value) send(sink, item);
  }
}

/// If the source has `take`, a Bytes value shares the source's memory and is not copied.
template <class T, class Source>
T receive(Source& source) {
  T value = {};
  if constexpr (Scalar<T>) {
    source.read(std::as_writable_bytes(std::span(&value, 1)));
  } else if constexpr (Optional<T>) {
    if (receive<bool>(source)) value = receive<typename T::value_type>(source);
  } else if constexpr (requires { fields(value); }) {
    std::apply([&]<class... Fields>(Fields&... each) { ((each = receive<Fields>(source)), ...); }, fields(value));
  } else if constexpr (std::is_same_v<T, Bytes> && requires { source.take(0); }) {
    value = source.take(receive<size_t>(source));
  } else if constexpr (std::is_same_v<T, Bytes>) {
    value = Bytes::allocate(receive<size_t>(source));
    source.read({value.mutable_data(), value.size()});
  } else if constexpr (Scalar<typename T::value_type>) {
    value.resize(receive<size_t>(source));
    source.read(std::as_writable_bytes(std::span(value)));
  } else {
    [[maybe_unused]] const auto size = receive<size_t>(source);
    if constexpr (requires { value.resize(size); }) value.resize(size);
    for (auto& item : value) item = receive<typename T::value_type>(source);
  }
  return value;
}

}  // namespace hexcast
