#include "hexcast/formats/profile/etdump.h"

#include <etdump_generated.h>

#include "hexcast/base/error.h"

namespace hexcast::etdump {
namespace {

Event read_event(const wire::Timing& timing) {
  Event event = {flatbuffers::GetString(timing.name()), timing.instruction(), timing.start(), timing.end()};
  const std::string delegate_name = timing.delegate_number() != -1 ? std::to_string(timing.delegate_number())
                                                                   : flatbuffers::GetString(timing.delegate_name());
  event.is_delegated = !delegate_name.empty();
  if (event.is_delegated) event.name = delegate_name;
  return event;
}

}  // namespace

uint64_t Event::length() const {
  // Some clocks have 32 bits, and wrap.
  return end >= start ? end - start : UINT32_MAX - start + end;
}

bool is_etdump(const Bytes& file) { return file.size() >= 12 && file.text().substr(8, 4) == wire::DumpIdentifier(); }

Dump read_etdump(const Path& path) {
  const Bytes file = map_file(path);
  flatbuffers::Verifier::Options limits;
  limits.max_tables = file.size();
  // ExecuTorch's writer aligns its numbers to the start of the file, and pads its end.
  limits.check_alignment = false;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()), file.size(), limits);
  if (!is_etdump(file) || !wire::VerifySizePrefixedDumpBuffer(verifier))
    fail("{}: is not an ETDump, or is cut short", path.string());

  Dump dump;
  const auto* runs = wire::GetSizePrefixedDump(file.data())->runs();
  if (runs == nullptr) return dump;
  for (const wire::Run* source : *runs) {
    Run& run = dump.emplace_back(Run{flatbuffers::GetString(source->name())});
    if (source->events() == nullptr) continue;
    for (const wire::Event* event : *source->events()) {
      if (event->timing() != nullptr) run.events.push_back(read_event(*event->timing()));
    }
  }
  return dump;
}

void write_etdump(const Path& path, const Dump& dump) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<wire::Run>> runs;
  for (const Run& run : dump) {
    std::vector<flatbuffers::Offset<wire::Event>> events;
    for (const Event& event : run.events) {
      const auto name = builder.CreateSharedString(event.name);
      wire::TimingBuilder timing(builder);
      event.is_delegated ? timing.add_delegate_name(name) : timing.add_name(name);
      timing.add_instruction(event.instruction);
      timing.add_start(event.start);
      timing.add_end(event.end);
      events.push_back(wire::CreateEvent(builder, timing.Finish()));
    }
    runs.push_back(wire::CreateRunDirect(builder, run.name.c_str(), -1, nullptr, events.empty() ? nullptr : &events));
  }
  wire::FinishSizePrefixedDumpBuffer(builder, wire::CreateDumpDirect(builder, 0, &runs));
  write_file(path, {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
}

}  // namespace hexcast::etdump
