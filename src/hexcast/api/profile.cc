#include "hexcast/api/profile.h"

#include "hexcast/analysis/profile_tables.h"
#include "hexcast/aten/spellings.h"
#include "hexcast/base/progress.h"
#include "hexcast/formats/pte/facts.h"

namespace hexcast::api {
namespace {

constexpr std::string_view kDumpFile = "etdump.etdp";
constexpr std::string_view kRecordFile = "etrecord.bin";
constexpr std::string_view kTableFile = "profile.csv";
constexpr std::string_view kTraceFile = "trace.json";

/// Ties a dump's events to the nodes that a .pte lists.
class Recorder {
 public:
  explicit Recorder(const pte::Facts& facts) : kernel_nodes_(facts.kernel_nodes) {
    for (const pte::NodeFact& node : facts.nodes) {
      // An input's or output's conversion may stem from no operator.
      if (split(node.op, '.').size() == 3) nodes_[node.tensor] = {node.op, node.module};
    }
  }

  void add(const etdump::Event& event) {
    if (event.instruction < 0) return;
    etrecord::Handles& of_instruction = record_.instructions[event.instruction];
    if (event.is_delegated) {
      // Our QNN operations are named "<node>@<number>".
      record_.delegates[event.instruction][event.name] = handles_of(event.name.substr(0, event.name.rfind('@')));
    } else if (event.name.starts_with(etdump::kKernelPrefix) && event.instruction < std::ssize(kernel_nodes_)) {
      of_instruction = handles_of(kernel_nodes_[event.instruction]);
    }
  }

  const etrecord::Record& record() const { return record_; }

 private:
  etrecord::Handles handles_of(const std::string& name) {
    const auto node = nodes_.find(name);
    if (node == nodes_.end()) return {};
    const auto& [op, module] = node->second;
    const auto [entry, is_new] = handles_.emplace(node->second, handles_.size() + 1);
    if (is_new) record_.nodes.emplace(entry->second, etrecord::Node{op, module, aten::parameter_names(op)});
    return {entry->second};
  }

  using OpAndModule = std::pair<std::string, std::string>;

  std::vector<std::string> kernel_nodes_;
  std::map<std::string, OpAndModule> nodes_;
  std::map<OpAndModule, int32_t> handles_;
  etrecord::Record record_;
};

}  // namespace

bool is_profile_file(const Path& name) {
  const std::string file = name.filename().string();
  return file == kDumpFile || file == kRecordFile || file == kTableFile || file == kTraceFile;
}

ProfileResult write_profile(const etdump::Dump& dump, const pte::Program& program, const std::string& method,
                            const Path& pte, OutputFolder& folder, const Path& sub_folder) {
  Recorder recorder(pte::read_facts(program, method));
  for (const etdump::Run& run : dump) {
    for (const etdump::Event& event : run.events) recorder.add(event);
  }
  const etrecord::Record& record = recorder.record();
  if (record.nodes.empty()) warn("the .pte does not list its nodes, so the profile has no op types and no modules");
  const auto path_of = [&](std::string_view name) { return folder.path(sub_folder / name); };
  const auto stage = [&](std::string_view name) { return folder.stage(sub_folder / name, {pte}); };
  ProfileResult result = {method,
                          analysis::tabulate(dump, record),
                          path_of(kDumpFile),
                          path_of(kRecordFile),
                          path_of(kTableFile),
                          path_of(kTraceFile)};
  write_etdump(stage(kDumpFile), dump);
  write_etrecord(stage(kRecordFile), record);
  write_file(stage(kTableFile), to_csv(result.table));
  write_file(stage(kTraceFile), analysis::to_trace(dump, record));
  return result;
}

}  // namespace hexcast::api
