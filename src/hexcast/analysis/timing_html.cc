#include "hexcast/analysis/timing_html.h"

#include <report_scripts.h>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/json.h"
#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

constexpr std::string_view kGraphSection = R"(<h2>The compiled graph</h2>
<style>
.times { display: grid; grid-template-columns: 2fr 3fr; gap: 2em; font-size: 0.85em; align-items: start; }
.times table { width: 100%; font-variant-numeric: tabular-nums; }
.times td { white-space: nowrap; }
.times td:first-child { white-space: normal; overflow-wrap: anywhere; }
#overheads td { vertical-align: top; overflow-wrap: break-word; }
#overheads td:nth-child(2) { white-space: nowrap; }
#graph-tools { display: flex; flex-wrap: wrap; gap: 0.5em 1em; align-items: center; margin-bottom: 0.5em; }
#graph-legend span { padding: 0.1em 0.5em; margin-right: 0.2em; border-radius: 0.3em; font-size: 0.85em; }
#graph { height: 80vh; overflow: auto; border: 1px solid #ddd; }
#graph svg { display: block; margin: auto; }
#graph rect { stroke: #8c959f; }
#graph text { fill: #1f2328; pointer-events: none; }
#graph text.name { font-size: 12px; font-weight: 600; }
#graph path { fill: none; stroke: #59636e; marker-end: url(#arrow); }
#graph .module > rect { cursor: pointer; stroke: #1f2328; }
#graph .open > rect { fill: #0000000a; }
#graph .found > rect { stroke: #cf222e; stroke-width: 3; }
</style>
<p class="note">Click a module to open or close it. Each box has its predicted time, and the SQNR of the model's outputs if
only that box were quantized.</p>
<div id="graph-tools"><input id="graph-search" type="search" placeholder="Find a module, op or tensor" size="30">
<span id="graph-matches" class="note"></span>
<label>Colour by <select id="graph-colour"><option>precision</option><option>time</option><option>error</option></select></label>
<span id="graph-legend"></span><button id="graph-fit">Fit</button><button id="graph-fold">Close all</button></div>
<div id="graph"></div>
<!-- The layout is dagre's: copyright Chris Pettitt and Lutz Roeder, under the MIT licence. -->
)";

std::string describe_time(double milliseconds, const Timing& timing) {
  return format("{:.3f} ms ({:.0f}%)", milliseconds, 100 * milliseconds / std::max(timing.latency.predicted, 1e-9));
}

std::string time_table(std::string_view id, std::string_view heading, const std::vector<TimeRow>& rows,
                       const Timing& timing) {
  std::string html = format(R"(<div class="scroll"><table id="{}"><tr><th>{}</th><th>Nodes</th><th>Time</th>{}</tr>)",
                            id, heading, timing.noises.empty() ? "" : "<th>Effect</th>");
  for (const TimeRow& row : rows) {
    const std::string effect = format("<td>{}</td>", row.effect_db ? describe_sqnr(*row.effect_db) : "");
    html += format("<tr><td>{}</td><td>{}</td><td>{}</td>{}</tr>\n", escape_markup(row.name), row.node_count,
                   describe_time(row.milliseconds, timing), timing.noises.empty() ? "" : effect);
  }
  return html + "</table></div>\n";
}

std::string overhead_table(const Timing& timing) {
  std::string rows;
  for (const auto& [total, remedy, places] : overheads_of(timing)) {
    rows += format("<tr><td>{}: {}</td><td>{}</td><td>{}</td><td>{}.</td></tr>\n", total.name,
                   count_of(total.node_count, "node"), describe_time(total.milliseconds, timing),
                   escape_markup(join(places, ", ")), escape_markup(remedy));
  }
  if (rows.empty()) return "";
  return R"(<table id="overheads"><tr><th>Overhead</th><th>Time</th><th>Most in</th><th>What would remove it</th></tr>)" +
         rows + "</table><br>\n";
}

/// A name is the user's text, so no "<" may end the script element.
std::string graph_data(const Timing& timing) {
  Json json = {{"nodes", Json::array()}, {"noises", Json::array()}};
  for (const TimedNode& node : timing.nodes) {
    json["nodes"].push_back({{"tensor", node.tensor},
                             {"module", node.module},
                             {"op", node.op},
                             {"precision", node.precision},
                             {"shape", node.shape},
                             {"sources", node.sources},
                             {"ms", std::round(node.milliseconds * 1e5) / 1e5}});
  }
  for (const LayerNoise& layer : timing.noises)
    json["noises"].push_back({{"tensor", layer.tensor}, {"module", layer.module}, {"share", layer.share}});
  return replaced(json_text(json, -1), "<", "\\u003c");
}

}  // namespace

std::string timing_sections(const Timing& timing) {
  const std::string errors =
      timing.noises.empty() ? "" : " The effect is the SQNR of the model's outputs if only that row were quantized.";
  return format(R"(<h2>Where the time goes</h2>
<p class="note">These times are predicted from each node's work. Calling the NPU takes a further {}.{}</p>
{}<div class="times">{}{}</div>
{}<script id="graph-data" type="application/json">{}</script>
<script type="module">{}
{}</script>
)",
                describe_time(timing.call_ms, timing), errors, overhead_table(timing),
                time_table("ops", "Op type", time_by_op(timing), timing),
                time_table("modules", "Module", time_by_module(timing), timing), kGraphSection, graph_data(timing),
                kLayoutScript, kGraphViewScript);
}

}  // namespace hexcast::analysis
