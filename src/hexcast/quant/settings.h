#pragma once

#include "hexcast/base/options.h"

namespace hexcast {

/// The accuracy that the scheme "auto" must reach. If nothing is set, the target is 30 dB.
struct AccuracyTarget {
  std::optional<double> sqnr_db = std::nullopt;
  /// How far the top-1 accuracy, in points, or the mean of the caller's metric may drop below the float model's.
  std::optional<double> top1_drop = std::nullopt;
  std::optional<double> metric_drop = std::nullopt;
  /// The same for a detector's mAP, in points.
  std::optional<double> map_drop = std::nullopt;
  /// The longest predicted latency. With it, "auto" takes the most accurate model in that time, and not the fastest.
  std::optional<double> latency_ms = std::nullopt;

  bool is_given() const { return sqnr_db || top1_drop || metric_drop || map_drop || latency_ms; }
};

/// How the user wants a model quantized. A setting that differs from its default overrides the recipe.
struct QuantizeSettings {
  /// If empty, the scheme is "auto" when a target is given, or else the recipe's. Without either, it is "auto" for
  /// `build` and "8a8w" for `quantize`.
  std::string scheme = {};
  /// If empty, the observer is MinMaxObserver, or the one that `refine` chooses.
  std::string observer = {};
  bool per_channel = true;
  bool per_channel_embedding = false;
  bool symmetric_activations = false;
  double epsilon = 0;
  std::optional<bool> refine = std::nullopt;
  Path recipe = {};
  AccuracyTarget target = {};
  bool use_cache = true;
  std::optional<int64_t> hold_out = std::nullopt;
  bool mixed = false;
  int64_t blocks = 1;

  static constexpr const char* kGroup = "Encodings";

  void declare(OptionList& options) {
    options.add(&scheme, "c config scheme",
                "auto, 8a8w, 8a4w, 16a8w, 16a4w, 16a4w_block, 16a2w, 16a16w, fp16a8w or fp16");
    options.add(&target.sqnr_db, "target_sqnr", "The SQNR in dB that auto must reach").defaults_to("30");
    options.add(&target.top1_drop, "target_top1_drop", "The points of top-1 that auto may lose; it needs labels")
        .within(0);
    options.add(&target.map_drop, "target_map_drop", "The points of a detector's mAP, out of 100, that auto may lose")
        .within(0);
    options.add(&recipe, "recipe", "A TOML file that sets the precision of single layers");
    options.add(&use_cache, "no_cache", "Neither read nor write the cache of earlier results").inverted();
    options.group(kGroup, [&] {
      options.add(&refine, "refine", "Take more passes over the samples, for less error")
          .defaults_to("on for auto, and for weights under 8 bits")
          .in_recipes();
      options.add(&refine, "no_refine", "Take only one pass over the samples").inverted();
      options.add(&mixed, "mixed", "Scale channels to suit 8-bit and 16-bit activations alike, as auto does")
          .in_recipes();
      options
          .add(&hold_out, "hold_out", "Keep every Nth sample out of calibration, to measure on; with 0, keep none out")
          .within(0)
          .in_recipes();
      options.add(&blocks, "blocks", "Calibrate the model in so many blocks, one after the other, to save memory")
          .within(1, 1000)
          .in_recipes();
      options
          .add(&observer, "activation_observer",
               "MinMaxObserver (default), MovingAverageMinMaxObserver or HistogramObserver")
          .in_recipes();
      options.add(&per_channel, "per_tensor", "One scale for all channels of a weight").inverted();
      options.add(&per_channel, "per_channel per_row", "One scale for each channel of a weight (default)").in_recipes();
      options.add(&per_channel_embedding, "per_channel_embedding", "8-bit embedding tables, with a scale for each row")
          .in_recipes();
      options.add(&symmetric_activations, "act_symmetric", "Put zero in the middle of each activation's range")
          .in_recipes();
      options.add(&epsilon, "eps", "The least scale").within(0).in_recipes();
    });
  }
};

}  // namespace hexcast
