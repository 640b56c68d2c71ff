#include "hexcast/emit/drawing.h"

#include <algorithm>
#include <array>

#include "hexcast/base/text.h"

namespace hexcast::emit {
namespace {

constexpr size_t kTop = 76;
constexpr size_t kBoxHeight = 40;
constexpr size_t kRowHeight = 56;
constexpr size_t kLaneWidth = 14;
constexpr size_t kMargin = 20;
/// Of the monospaced font at 12 pixels, rounded up.
constexpr double kCharacterWidth = 7.4;

struct Look {
  const char* fill;
  const char* meaning;
};

constexpr std::array<Look, 5> kLooks = {{{"#ffffff", "input or output"},
                                         {"#cfe3fa", "convolution or product"},
                                         {"#dcf0d8", "other computation"},
                                         {"#ececec", "movement or conversion"},
                                         {"#fbd0c4", "on the CPU"}}};
constexpr std::array kLaneColours = {"#1f6fb2", "#c25e00", "#2e8540", "#8a4fbf"};

size_t top_of(size_t row) { return kTop + row * kRowHeight; }

size_t text_width(size_t characters) { return static_cast<size_t>(static_cast<double>(characters) * kCharacterWidth); }

/// All edges from one box that skip a row share a lane.
struct Bus {
  size_t source;
  std::vector<size_t> readers;
  size_t lane = 0;
};

/// Short buses take the inner lanes, so that nested ones do not cross.
std::vector<Bus> route(const std::vector<Box>& boxes) {
  std::vector<Bus> buses;
  for (size_t row = 0; row < boxes.size(); ++row) {
    buses.push_back({row, {}});
    for (const size_t source : boxes[row].sources) {
      if (source + 1 < row) buses[source].readers.push_back(row);
    }
  }
  std::erase_if(buses, [](const Bus& bus) { return bus.readers.empty(); });
  std::ranges::stable_sort(buses, {}, [](const Bus& bus) { return bus.readers.back() - bus.source; });
  std::vector<std::vector<const Bus*>> lanes;
  for (Bus& bus : buses) {
    const auto overlaps = [&](const Bus* other) {
      return other->source < bus.readers.back() && bus.source < other->readers.back();
    };
    while (bus.lane < lanes.size() && std::ranges::any_of(lanes[bus.lane], overlaps)) ++bus.lane;
    lanes.resize(std::max(lanes.size(), bus.lane + 1));
    lanes[bus.lane].push_back(&bus);
  }
  return buses;
}

std::string draw_arrow(const std::string& path, const char* colour) {
  return format("<path d=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"1.5\" marker-end=\"url(#tip)\"/>\n", path,
                colour);
}

std::string draw_text(size_t x, size_t y, std::string_view attributes, const std::string& text) {
  return format("<text x=\"{}\" y=\"{}\" {}>{}</text>\n", x, y, attributes, escape_markup(text));
}

std::string draw_rectangle(size_t x, size_t y, size_t width, size_t height, const char* fill) {
  return format("<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" rx=\"4\" fill=\"{}\" stroke=\"#777\"/>\n", x, y,
                width, height, fill);
}

std::string draw_box(const Box& box, size_t row, size_t left, size_t width) {
  const size_t top = top_of(row);
  std::string svg = draw_rectangle(left, top, width, kBoxHeight, kLooks.at(static_cast<size_t>(box.style)).fill);
  svg += draw_text(left + 8, top + 16, "font-weight=\"bold\"", box.title);
  svg += draw_text(left + 8, top + 32, "fill=\"#444\"", box.module);
  svg += draw_text(left + width - 8, top + 16, "text-anchor=\"end\"", box.result);
  svg += draw_text(left + width - 8, top + 32, "text-anchor=\"end\" fill=\"#444\"", box.detail);
  if (std::ranges::count(box.sources, row - 1) > 0)
    svg += draw_arrow(format("M{} {}V{}", left + 40, top_of(row - 1) + kBoxHeight, top), "#333");
  return svg;
}

}  // namespace

std::string draw(const std::string& heading, const std::vector<Box>& boxes) {
  const std::vector<Bus> buses = route(boxes);
  size_t left = kMargin;
  for (const Bus& bus : buses) left = std::max(left, kMargin + (bus.lane + 2) * kLaneWidth);
  size_t characters = 0;
  for (const Box& box : boxes) {
    characters = std::max({characters, box.title.size() + box.result.size(), box.module.size() + box.detail.size()});
  }
  const size_t width = text_width(characters + 6);

  std::string body = draw_text(kMargin, 26, "font-weight=\"bold\"", heading);
  size_t legend_end = kMargin;
  for (const Look& look : kLooks) {
    body += draw_rectangle(legend_end, 42, 12, 12, look.fill) + draw_text(legend_end + 17, 52, "", look.meaning);
    legend_end += 30 + text_width(std::string_view(look.meaning).size());
  }
  for (size_t row = 0; row < boxes.size(); ++row) body += draw_box(boxes[row], row, left, width);
  for (const Bus& bus : buses) {
    for (const size_t reader : bus.readers) {
      const std::string path = format("M{} {}H{}V{}H{}", left, top_of(bus.source) + 30,
                                      left - (bus.lane + 2) * kLaneWidth, top_of(reader) + 12, left);
      body += draw_arrow(path, kLaneColours.at(bus.lane % kLaneColours.size()));
    }
  }

  const size_t page_width = std::max({left + width, legend_end, kMargin + text_width(heading.size())}) + kMargin;
  return format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="monospace" font-size="12">
<defs><marker id="tip" markerWidth="5" markerHeight="5" refX="5" refY="2.5" orient="auto">
<path d="M0 0L5 2.5L0 5z" fill="#333"/></marker></defs>
<rect width="100%" height="100%" fill="white"/>
{}</svg>
)",
      page_width, top_of(boxes.size()), body);
}

}  // namespace hexcast::emit
