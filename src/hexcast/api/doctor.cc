#include "hexcast/api/open_model.h"
#include "hexcast/generate/compiled_decoder.h"

namespace hexcast {
namespace {

using enum Finding::Level;
using Findings = std::vector<Finding>;

Finding finding_of(std::string topic, const Error& error) {
  return {Problem, std::move(topic), error.cause(), error.remedy()};
}

void list_devices(const device::Adb& adb, Findings& findings) {
  std::vector<std::string> names;
  for (const auto& [serial, state] : adb.list_devices()) names.push_back(format("{} ({})", serial, state));
  findings.push_back({Fine, "adb",
                      names.empty()
                          ? "works, and sees no device"
                          : format("sees {}; {} checks one", join(names, ", "), spelled("device", "SERIAL"))});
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
    findings.push_back({options.is_given() ? Problem : Warning, "adb", fault.cause(), fault.remedy()});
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
    const Path file = api::model_file(options.model).path;
    if (!api::is_program(file)) throw Error(format("{}: is not a .pte", file.string()), "compile it first");
    const pte::Program program = api::read_program(file, options.qnn);
    device::Needs needs = sessions::needs_of(file, program, api::resolve(options.qnn));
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
