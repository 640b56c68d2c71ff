#pragma once

#include <string>
#include <vector>

#include <map>

#include "hexcast/ir/encoding.h"
#include "hexcast/quant/settings.h"

namespace hexcast::quant {

/// Activations or weights without a grid stay in floats, which the NPU computes in fp16.
struct Scheme {
  std::string name;
  std::optional<ir::Grid> activations;
  std::optional<ir::Grid> weights;

  bool has_narrow_weights() const { return weights && weights->is_narrow(); }
  bool needs_16x16() const { return weights && weights->bits() > 8; }
};

const std::vector<Scheme>& schemes();

/// Takes "8a8w" and "use_8a8w" alike. Throws a UsageError that lists the names.
const Scheme& find_scheme(std::string_view name);

/// How the values that a tensor had in calibration become its range.
enum class Observer : uint8_t {
  MinMax,
  MovingAverage,  ///< Of each sample's extremes, with the newest counting 1%.
  Histogram,      ///< The range with the least squared error.
};

/// Looks an observer up by PyTorch's class name, such as "MinMaxObserver".
Observer find_observer(std::string_view name);
std::string_view name_of(Observer observer);

struct Options {
  Scheme scheme = schemes().front();
  /// The default is MinMax. With `refine`, it is the histogram for 8 bits, and MinMax with headroom for 16.
  std::optional<Observer> observer = std::nullopt;
  /// Scales channels, rounds weights by their effect on the layer's output, and corrects biases.
  bool refine = false;
  /// The fields above are resolved from these settings. The quantizer reads all other settings here.
  QuantizeSettings settings = {};
  /// Whether the nodes that no encoding suits compute in floats.
  bool allows_floats = true;
  /// Whether the search for a target may put nodes on the CPU.
  bool allows_cpu = true;
  /// What the chip can do.
  bool has_16x16 = true;
  bool has_fp16 = true;
  /// The most bits of a matmul's second operand that is not a weight. In attention, that operand is the KV cache.
  int operand_bits = 16;
  /// The ranges of the inputs that are quantized already, by position.
  std::map<size_t, ir::Range> input_ranges = {};
  /// Whether a search keeps all activations at 16 bits, as it does on a model in blocks.
  bool mixes_only_weights = false;

  bool mixes_activations() const { return settings.mixed && !mixes_only_weights; }
  bool has_16_bit_operands() const { return has_16x16 && operand_bits == 16; }
};

/// How one node is quantized.
struct Choice {
  Scheme scheme;
  bool on_cpu = false;
  /// The range of the node's output, which replaces the observed range.
  std::optional<ir::Range> range = std::nullopt;
  /// Whether all inputs of a cat take its encoding, or none. If unset, only the inputs with no other reader take it.
  std::optional<bool> shares = std::nullopt;
};

/// One choice for each node, in the graph's order.
using Choices = std::vector<Choice>;

}  // namespace hexcast::quant
