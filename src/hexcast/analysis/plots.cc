#include "hexcast/analysis/plots.h"

#include <array>
#include <cmath>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

std::string label(double x, double y, std::string_view anchor, const std::string& text, std::string_view style = "") {
  return format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" class="{}">{}</text>)", x, y, anchor, style,
                escape_markup(text));
}

struct Series {
  std::optional<double> Layer::* figure;
  std::string_view style;
  std::string name;
};

/// Maps values to pixels, with room on both sides and ticks at round numbers.
struct Axis {
  Axis(const std::vector<TradeOff>& models, double TradeOff::* figure, double from, double to) : from(from), to(to) {
    const auto [least, most] = std::ranges::minmax(models, {}, figure);
    const double span = std::max({most.*figure - least.*figure, std::abs(most.*figure) / 20, 1e-6});
    const double decade = std::pow(10, std::floor(std::log10(span / 3)));
    tick = decade * (span / decade > 15 ? 5 : (span / decade > 6 ? 2 : 1));
    first = std::floor(least.*figure / tick - 0.1);
    last = std::ceil(most.*figure / tick + 0.1);
  }

  double at(double value) const { return std::lerp(from, to, (value / tick - first) / (last - first)); }
  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= last - first; ++i) values.push_back((first + i) * tick);
    return values;
  }

  double from;
  double to;
  double tick;
  double first;
  double last;
};

std::string trade_off_panel(const std::vector<TradeOff>& models, double TradeOff::* cost, double left,
                            const std::string& title) {
  const Axis x(models, cost, left, left + 380);
  const Axis y(models, &TradeOff::sqnr_db, 290, 40);
  std::string svg = label((x.from + x.to) / 2, y.from + 38, "middle", title);
  for (const double tick : x.ticks()) svg += label(x.at(tick), y.from + 18, "middle", format("{:g}", tick));
  for (const double tick : y.ticks()) {
    svg += format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", x.from, y.at(tick), x.to) +
           label(x.from - 6, y.at(tick) + 4, "end", format("{:g} dB", tick));
  }
  for (size_t i = 0; i < models.size(); ++i) {
    const double at_x = x.at(models[i].*cost);
    const double at_y = y.at(models[i].sqnr_db);
    svg += format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="5"/>)", models[i].meets_target ? "met" : "missed",
                  at_x, at_y) +
           label(at_x + 9, at_y + 4, "start", std::to_string(i + 1));
  }
  return svg;
}

}  // namespace

std::string plot_trade_offs(const std::vector<TradeOff>& given, const std::string& chip) {
  std::vector<TradeOff> models = given;
  for (TradeOff& model : models) model.sqnr_db = std::min(model.sqnr_db, 150.0);
  return R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 960 340" style="background: #fff"><style>
text { font: 13px sans-serif; fill: #1f2328; } .grid { stroke: #e5e7eb; }
circle { stroke: #0b5cad; stroke-width: 2; fill: #fff; } .met { fill: #0b5cad; }</style>)" +
         label(70, 20, "start", "SQNR on the host engine. A filled point meets the target.") +
         trade_off_panel(models, &TradeOff::milliseconds, 70, format("Predicted latency on {}, in ms", chip)) +
         trade_off_panel(models, &TradeOff::megabytes, 550, "Size, in MB") + "</svg>\n";
}

std::string plot_by_depth(const std::vector<Layer>& layers, std::string_view axis) {
  constexpr double kLeft = 56;
  constexpr double kWidth = 890;
  constexpr double kBottom = 270;
  constexpr double kHeight = 240;
  constexpr int kLowest = -10;
  constexpr int kHighest = 100;
  const auto x_of = [&](size_t i) {
    return kLeft + kWidth * (static_cast<double>(i) + 0.5) / static_cast<double>(layers.size());
  };
  const auto y_of = [&](double decibels) {
    return kBottom - kHeight * (std::clamp<double>(decibels, kLowest, kHighest) - kLowest) / (kHighest - kLowest);
  };

  std::string svg = format(R"(<svg id="{0}" viewBox="0 0 960 296" role="img" aria-label="SQNR by {0}">)", axis);
  for (int decibels = 0; decibels <= kHighest; decibels += 20) {
    svg += format(R"(<path class="grid" d="M{} {:.1f}h{}"/>)", kLeft, y_of(decibels), kWidth);
    svg += label(kLeft - 6, y_of(decibels) + 4, "end", format("{} dB", decibels));
  }
  svg += label(kLeft, kBottom + 18, "start", layers.front().title()) +
         label(kLeft + kWidth, kBottom + 18, "end", layers.back().title());

  const std::array<Series, 3> all = {{{&Layer::own, "own", "own error"},
                                      {&Layer::back_end, "npu", "NPU against host"},
                                      {&Layer::accumulated, "sum", "accumulated error"}}};
  double legend = kLeft;
  for (const Series& series : all) {
    std::string points;
    std::string dots;
    for (size_t i = 0; i < layers.size(); ++i) {
      const std::optional<double>& decibels = layers[i].*series.figure;
      if (!decibels) continue;
      points += format("{:.1f},{:.1f} ", x_of(i), y_of(*decibels));
      dots +=
          format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="2.5"><title>{}: {}</title></circle>)", series.style,
                 x_of(i), y_of(*decibels), escape_markup(layers[i].title()), describe_sqnr(*decibels));
    }
    if (dots.empty()) continue;
    if (series.figure == &Layer::accumulated) svg += format(R"(<polyline points="{}"/>)", points);
    svg += dots + label(legend, 14, "start", "● " + series.name, series.style);
    legend += 160;
  }
  return svg + "</svg>\n";
}

std::string plot_histogram(const Layer& layer) {
  constexpr double kWidth = 300;
  constexpr double kHeight = 90;
  const Histogram& histogram = layer.histogram;
  const auto x_of = [&](double value) { return kWidth * (value - histogram.low) / (histogram.high - histogram.low); };
  std::string svg = R"(<svg viewBox="0 0 300 108" role="img" aria-label="Histogram">)";
  if (layer.range) {
    svg += format(R"(<rect class="range" x="{:.1f}" width="{:.1f}" height="{}"/>)", x_of(layer.range->first),
                  std::max(x_of(layer.range->second) - x_of(layer.range->first), 1.0), kHeight);
  }
  const double bar = kWidth / static_cast<double>(histogram.counts.size());
  const double tallest = std::log1p(std::max(std::ranges::max(histogram.counts), 1.0));
  for (size_t i = 0; i < histogram.counts.size(); ++i) {
    const double height = (kHeight - 4) * std::log1p(histogram.counts[i]) / tallest;
    if (height > 0)
      svg += format(R"(<rect class="sum" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)",
                    bar * static_cast<double>(i), kHeight - height, bar - 1, height);
  }
  return svg + label(0, 104, "start", format("{:.3g}", histogram.low)) +
         label(kWidth, 104, "end", format("{:.3g}", histogram.high)) + "</svg>";
}

}  // namespace hexcast::analysis
