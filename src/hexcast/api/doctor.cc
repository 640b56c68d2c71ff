#include "hexcast/api/program_session.h"
#include "hexcast/generate/compiled_decoder.h"

namespace hexcast {
namespace {

using enum Finding::Level;
using Findings = std::vector<Finding>;

/// Our errors name the fault, and after a semicolon the fix.
Finding finding_of(std::string topic, const Error& error) {
  const std::string message = error.what();
  const size_t cut = message.rfind("; ");
  if (cut == std::string::npos) return {Problem, std::move(topic), message};
  return {Problem, std::move(topic), message.substr(0, cut), message.substr(cut + 2)};
}

void list_devices(const device::Adb& adb, Findings& findings) {
  std::vector<std::string> names;
  for (const auto& [serial, state] : adb.list_devices()) names.push_back(format("{} ({})", serial, state));
  findings.push_back(
      {Fine, "adb",
       names.empty() ? "works, and sees no device" : format("sees {}; -s SERIAL checks one", join(names, ", "))});
}

std::optional<device::Identity> check_adb(const DeviceOptions& options, Findings& findings) {
  const device::Adb adb(options);
  try {
    if (!options.is_given()) {
      list_devices(adb, findings);
      return std::nullopt;
    }
    device::Identity identity = identify(adb);
    findings.push_back({Fine, "adb", format("reaches {}", options.serial)});
    return identity;
  } catch (const device::Fault& fault) {
    // All but a run on a device works without adb.
    findings.push_back({options.is_given() ? Problem : Warning, "adb", fault.text, fault.fix});
    return std::nullopt;
  }
}

/// Returns their release.
std::string check_host(const QnnOptions& options, Findings& findings) {
  try {
    std::string release = qnn_version(options);
    findings.push_back(
        {Fine, "Host", format("QNN {}, in {}", release, qnn::locate_libraries(options.libraries).string())});
    return release;
  } catch (const Error& error) {
    findings.push_back(finding_of("Host", error));
    return "";
  }
}

device::Needs check_model(const DoctorOptions& options, Findings& findings) {
  try {
    const Path file = api::model_file(options.model);
    if (!api::is_program(file)) fail("{}: is no .pte; compile it first", file.string());
    const pte::Program program = pte::read_pte(file);
    device::Needs needs = api::needs_of(file, program, options.qnn);
    needs.is_language_model = std::ranges::count(program.methods, generate::kDecodeMethod, &pte::Method::name) > 0;
    findings.push_back({Fine, "Model",
                        needs.chip ? format("for {}, and QNN {} or later", needs.chip->describe(), needs.sdk_version)
                                   : "runs wholly on the CPU"});
    return needs;
  } catch (const Error& error) {
    findings.push_back(finding_of("Model", error));
    return {};
  }
}

}  // namespace

bool DoctorResult::has_problem() const { return std::ranges::count(findings, Problem, &Finding::level) > 0; }

DoctorResult doctor(const DoctorOptions& options) {
  Findings findings;
  const std::optional<device::Identity> identity = check_adb(options.device, findings);
  const std::string release = check_host(options.qnn, findings);
  const device::Needs needs = options.model.empty() ? device::Needs() : check_model(options, findings);
  if (!identity) {
    if (!release.empty() && needs.chip) findings.push_back(check_release(release, "the host's libraries", needs));
    return {findings};
  }
  try {
    std::ranges::copy(examine(*identity, options.device, api::resolve(options.qnn), needs).findings,
                      std::back_inserter(findings));
  } catch (const Error& error) {
    findings.push_back(finding_of("Libraries", error));
  }
  return {findings};
}

}  // namespace hexcast
