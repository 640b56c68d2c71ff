#pragma once

#include "hexcast/analysis/layer.h"

// Inline SVG for the report. Its style sheet gives the colours.

namespace hexcast::analysis {

/// Plots the layers' SQNRs in order. `axis` says what the layers stand for.
std::string plot_by_depth(const std::vector<Layer>& layers, std::string_view axis = "depth");

/// Plots the layer's value counts on a logarithmic scale, over a band that shows the encoding's range.
std::string plot_histogram(const Layer& layer);

/// One model of a frontier.
struct TradeOff {
  double milliseconds;
  double megabytes;
  double sqnr_db;
  bool meets_target;
};

/// Plots accuracy against latency and against size, as an SVG file of its own. The models are numbered from 1.
std::string plot_trade_offs(const std::vector<TradeOff>& models, const std::string& chip);

}  // namespace hexcast::analysis
