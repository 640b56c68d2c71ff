#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/aten/import.h"
#include "hexcast/formats/onnx/model.h"
#include "hexcast/formats/pte/program.h"

namespace hexcast::api {

/// What a quantized .pt2 or a compiled model remembers of how it was made, so that later commands need not be told
/// again.
struct Provenance {
  ChipChoice chip = {};
  /// How photos became its inputs, if any did.
  std::optional<Preprocessing> preprocessing = std::nullopt;
  /// Whether the quantized model was below the floor on its samples.
  bool is_ruined = false;
  /// For a .pte whose methods share weights: the hash of each method's quantized .pt2.
  std::map<std::string, std::string> method_hashes = {};

  ChipChoice chip_unless(const ChipChoice& given) const { return given.is_given() ? given : chip; }
  /// The remembered geometry and normalization, each unless it is given.
  Preprocessing fill_in(Preprocessing given) const;
};

inline constexpr const char* kWasRuined =
    "the quantized model was below the floor on the samples that it was made with";

/// Any other file has none.
Provenance read_provenance(const InputFile& model);

/// As the files hold it.
std::string text_of(const Provenance& provenance);
void write_model(const Path& path, const torch::Program& program, const Provenance& provenance);
void add_provenance(const Provenance& provenance, pte::Program& program);
void add_provenance(const Provenance& provenance, onnx::Model& model);

bool is_given(const Preprocessing& steps);

}  // namespace hexcast::api
