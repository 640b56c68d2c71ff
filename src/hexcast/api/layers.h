#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/formats/pte/program.h"
#include "hexcast/quant/samples.h"

namespace hexcast::api {

/// Two or three forms of one method.
struct LayerSources {
  InputFile float_model = {};
  InputFile quantized = {};
  /// The emulator must be able to load it, and its main method counts.
  std::optional<pte::Program> program = std::nullopt;
  QnnOptions qnn = {};
  size_t most_emulated = SIZE_MAX;
};

/// Measures each layer on some of the `measured` samples, and adds the layers to the report. The verdict's worst sample
/// is among those, as it may hold most of the error.
void add_layers(const LayerSources& sources, const quant::Samples& samples, const std::vector<size_t>& measured,
                analysis::Report& report);

}  // namespace hexcast::api
