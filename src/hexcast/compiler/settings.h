#pragma once

#include "hexcast/base/options.h"
#include "hexcast/qnn/performance_mode.h"

namespace hexcast {

/// How the user wants a model compiled.
struct CompileSettings {
  bool allow_fallback = true;
  bool shared_buffer = false;
  bool input_uint8 = false;
  bool input_channels_last = false;
  bool use_cache = true;
  bool tune = false;
  bool quantized_io = false;
  int64_t shards = 1;
  /// The HTP performance mode that the .pte asks for, numbered as in ExecuTorch.
  int performance_mode = 2;
  std::string format = "pte";

  void declare(OptionList& options) {
    options.add(&format, "format", "What to write: pte for ExecuTorch, onnx for ONNX Runtime, or bin for QNN itself")
        .one_of({"pte", "onnx", "bin"});
    options.add(&allow_fallback, "no_fallback", "Fail if any node would run on the CPU").inverted();
    options.add(&shared_buffer, "shared_buffer", "");
    options.add(&input_uint8, "input_uint8", "The compiled model takes uint8 pixels, and normalizes them itself");
    options.add(&input_channels_last, "input_channels_last",
                "The compiled model takes images as [batch, height, width, channels]");
    options.add(&quantized_io, "quantized_io",
                "The compiled model takes and returns quantized integers in place of floats");
    options.add(&shards, "num_sharding", "Cut the model into so many context binaries").within(1, 1000);
    options.add(&performance_mode, "htp_performance_mode", qnn::kPerformanceModeHelp)
        .within(0, qnn::kLastPerformanceMode);
    options.add(&tune, "tune", "Compile several forms of the model, and keep the cheapest");
    options.add(&use_cache, "no_cache", "Neither read nor write the cache of earlier results").inverted();
  }
};

}  // namespace hexcast
