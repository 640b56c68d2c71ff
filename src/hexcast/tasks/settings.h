#pragma once

#include "hexcast/base/json.h"

// How a checkpoint's settings files are read.

namespace hexcast::tasks {

inline void require_plain_model(const Path& folder) {
  if (exists(folder / "adapter_config.json"))
    fail("{}: holds an adapter; merge it into the model first", folder.string());
  if (!exists(folder / "config.json"))
    fail("{}: has no config.json, so it is not a Hugging Face model", folder.string());
}

/// Returns the first of the keys that has a value, or else the fallback.
inline Json first_of(const Json& json, std::initializer_list<const char*> keys, const Json& fallback = nullptr) {
  for (const char* key : keys) {
    if (!json.value(key, Json()).is_null()) return json[key];
  }
  return fallback;
}

/// Fails on a setting that would change the result, unless it is absent, empty, or has its usual value.
inline void require_usual(const Json& json, const char* key, const Json& usual = nullptr) {
  const Json value = json.value(key, Json());
  if (!value.empty() && value != usual) fail("hexcast lacks {} = {}", key, value.dump());
}

}  // namespace hexcast::tasks
