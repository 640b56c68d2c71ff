#pragma once

#include <vector>

#include "hexcast/qnn/direct/abi.h"

namespace hexcast::qnn {

/// A null-terminated list of HTP settings.
class ConfigList {
 public:
  explicit ConfigList(std::vector<abi::HtpSetting> settings) : settings_(std::move(settings)) {
    for (const abi::HtpSetting& setting : settings_) configs_.push_back({0, &setting});
    for (const abi::Config& config : configs_) pointers_.push_back(&config);
    pointers_.push_back(nullptr);
  }

  abi::Configs get() const { return settings_.empty() ? nullptr : pointers_.data(); }

 private:
  std::vector<abi::HtpSetting> settings_;
  std::vector<abi::Config> configs_;
  std::vector<const abi::Config*> pointers_;
};

}  // namespace hexcast::qnn
