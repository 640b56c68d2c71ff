#include "hexcast/device/checks.h"

#include <elf.h>

#include <algorithm>

#include "hexcast/qnn/status.h"

namespace hexcast::device {
namespace {

using enum Finding::Level;

constexpr std::string_view kAndroid = "aarch64-android";
constexpr std::string_view kHost = "x86_64-linux-clang";
constexpr std::string_view kWhereToGet =
    "Qualcomm offers them in its AI Runtime SDK (QAIRT), at "
    "https://softwarecenter.qualcomm.com/catalog/item/Qualcomm_AI_Runtime_Community";

/// An SDK's root has a file that names its release.
std::string release_in(const Path& sdk) {
  if (!exists(sdk / "sdk.yaml")) return "";
  for (const std::string& line : split(map_file(sdk / "sdk.yaml").text(), '\n')) {
    if (line.starts_with("version:")) return qnn::release_of(trim(replaced(line.substr(8), "\"", "")));
  }
  return "";
}

/// A wheel records the release of its libraries in a line like qnn_version = '2.51.0'.
std::string release_of_wheel(const Path& package) {
  if (!exists(package / "build_and_package_info.py")) return "";
  for (const std::string& line : split(map_file(package / "build_and_package_info.py").text(), '\n')) {
    if (const std::vector<std::string> parts = split(line, '\''); line.starts_with("qnn_version") && parts.size() > 1)
      return qnn::release_of(parts[1]);
  }
  return "";
}

/// Returns a program's CPU architecture, or an empty string for a file that is not ELF, such as a script.
std::string machine_of(const Path& program) {
  const Bytes file = map_file(program);
  if (!file.text().starts_with(ELFMAG) || file.size() < sizeof(Elf64_Ehdr)) return "";
  const uint16_t machine = file.read<Elf64_Ehdr>(0).e_machine;
  return machine == EM_AARCH64 ? "aarch64" : (machine == EM_X86_64 ? "x86_64" : "another processor");
}

/// Returns the dynamic loader that a 64-bit program asks for; empty if it is static or not ELF.
std::string loader_of(const Path& program) {
  const Bytes file = map_file(program);
  if (!file.text().starts_with(ELFMAG) || file.size() < sizeof(Elf64_Ehdr)) return "";
  const auto header = file.read<Elf64_Ehdr>(0);
  return with_context(program.string(), [&] {
    for (size_t i = 0; i < header.e_phnum; ++i) {
      const auto segment = file.read<Elf64_Phdr>(header.e_phoff + i * header.e_phentsize);
      if (segment.p_type == PT_INTERP)
        return split(file.slice(segment.p_offset, segment.p_filesz).text(), '\0').front();
    }
    return std::string();
  });
}

class Examiner {
 public:
  Examiner(const Identity& device, const DeviceOptions& options, const qnn::Settings& qnn, const Needs& needs)
      : device_(device), options_(options), qnn_(qnn), needs_(needs), target_(options.target) {}

  Examination run() {
    if (!check_abi()) return result_;
    if (needs_.uses_npu) {
      check_chip();
      device_.is_emulated() ? take_emulator() : check_libraries();
    }
    options_.build_folder.empty() ? check_own_runner() : check_executorch_runner();
    return result_;
  }

 private:
  void add(Finding finding) { result_.findings.push_back(std::move(finding)); }

  bool check_abi() {
    const std::string found = format("{} {}", device_.machine, device_.is_android ? "Android" : "Linux");
    if (device_.machine != "aarch64" && !(device_.is_emulated() && !device_.is_android)) {
      add({Problem, "ABI", format("the device runs {}, for which Qualcomm has no NPU libraries", found),
           "use a real 64-bit Snapdragon device"});
      return false;
    }
    const std::string own(device_.is_emulated() ? kHost : (device_.is_android ? kAndroid : "aarch64-oe-linux-gcc11.2"));
    if (target_.empty()) target_ = own;
    const bool suits =
        target_ == own || (own.starts_with("aarch64-oe") && target_.starts_with("aarch64-") && target_ != kAndroid);
    add(suits ? Finding{Fine, "ABI", format("{} ({})", found, target_)}
              : Finding{Problem, "ABI", format("the device runs {}, but {} is {}", found, spelled("target"), target_),
                        format("leave {} out, or give {}", spelled("target"), own)});
    return suits;
  }

  void check_chip() {
    const std::optional<qnn::Chip> chip = device_.chip();
    const std::optional<qnn::Chip>& wanted = needs_.chip;
    if (!chip) {
      if (device_.is_emulated()) return add({Fine, "Chip", "none; the emulator stands in for it"});
      return add({Warning, "Chip",
                  device_.chip_name.empty() ? "the device does not name its chip"
                                            : format("hexcast does not know the device's chip, {}", device_.chip_name),
                  "make sure that the model is compiled for it"});
    }
    if (!wanted || (wanted->soc_model == chip->soc_model && wanted->arch == chip->arch))
      return add({Fine, "Chip", chip->describe()});
    // A newer Hexagon runs a binary for an older one, though more slowly than its own.
    const bool may_load = wanted->arch <= chip->arch && wanted->vtcm_mb <= chip->vtcm_mb;
    add({may_load ? Warning : Problem, "Chip",
         format("{} is compiled for {}, but the device has {}", needs_.name, wanted->describe(), chip->describe()),
         "compile it with " + spelled("soc", chip->name)});
  }

  /// Adds the files to the tools to push, and returns those that are missing.
  std::vector<std::string> take(const Path& root, const std::vector<std::string>& files) {
    std::vector<std::string> missing;
    for (const std::string& file : files) {
      result_.tools[Path(file).filename()] = root / file;
      if (root.empty() || !is_regular_file(root / file)) missing.push_back(file);
    }
    return missing;
  }

  void check_libraries() {
    const std::optional<qnn::Chip> chip = device_.chip() ? device_.chip() : needs_.chip;
    std::vector<std::string> files = {format("lib/{}/libQnnHtp.so", target_),
                                      format("lib/{}/libQnnSystem.so", target_)};
    if (chip) {
      files.push_back(format("lib/{}/libQnnHtpV{}Stub.so", target_, chip->arch));
      files.push_back(format("lib/hexagon-v{0}/unsigned/libQnnHtpV{0}Skel.so", chip->arch));
    }
    if (const Path wheel = qnn::locate_arm_wheel(qnn_.libraries); !wheel.empty() && !device_.is_android)
      return take_arm_wheel(wheel, files);
    Path sdk = qnn::named_sdk(qnn_.libraries);
    if (const Path folder = (sdk / "").parent_path(); folder.filename() == kHost) sdk = folder / ".." / "..";
    if (const std::vector<std::string> missing = take(sdk, files); !missing.empty()) {
      const std::string lack = sdk.empty() ? "the wheel onnxruntime-qnn has no" : sdk.string() + " lacks the";
      const std::string release = needs_.sdk_version.empty() ? "" : format(" Use {} or later.", needs_.sdk_version);
      const std::string from_sdk =
          format("{}.{} Unpack it, and name its root with {} or QNN_SDK_ROOT", kWhereToGet, release, spelled("qnn"));
      return add({Problem, "Libraries", format("{} libraries for the device: {}", lack, join(missing, ", ")),
                  device_.is_android
                      ? from_sdk
                      : "run `make runner-aarch64-linux`, which fetches them with the wheel for Arm. " + from_sdk});
    }
    // ExecuTorch's runners look for this library too, but need it only to compile.
    if (const std::string file = format("lib/{}/libQnnHtpPrepare.so", target_);
        !options_.build_folder.empty() && exists(sdk / file))
      take(sdk, {file});
    add({Fine, "Libraries", format("{} of {}", count_of(result_.tools.size(), "file"), sdk.string())});
    std::string release = release_in(sdk);
    if (release.empty() && exists(sdk / "lib" / kHost)) release = qnn::host_release(qnn_);
    add(check_release(release, "the device's libraries", needs_));
  }

  /// The wheel for Arm Linux has the SDK's files in one folder.
  void take_arm_wheel(const Path& wheel, std::vector<std::string> files) {
    for (std::string& file : files) file = Path(file).filename();
    if (const std::vector<std::string> missing = take(wheel, files); !missing.empty()) {
      return add({Problem, "Libraries",
                  format("{} lacks the libraries for the device: {}", wheel.string(), join(missing, ", ")),
                  format("{}. Unpack it, and name its root with {} or QNN_SDK_ROOT", kWhereToGet, spelled("qnn"))});
    }
    add({Fine, "Libraries", format("{} of {}", count_of(result_.tools.size(), "file"), wheel.string())});
    add(check_release(release_of_wheel(wheel), "the device's libraries", needs_));
  }

  void take_emulator() {
    const Path folder = canonical(qnn::locate_libraries(qnn_.libraries));
    take(folder, {"libQnnHtp.so", "libQnnSystem.so"});
    // The wheel keeps the C++ runtime of those two libraries here.
    std::error_code ignored;
    for (const Path& file : std::filesystem::directory_iterator(folder.string() + ".libs", ignored))
      result_.tools[file.filename()] = file;
    add({Fine, "Libraries", format("the emulator of {}", folder.string())});
    add(check_release(qnn::host_release(qnn_), "the device's libraries", needs_));
  }

  void take_runner(const Path& runner, const std::string& fix) {
    result_.tools[result_.runner_name] = runner;
    if (!is_regular_file(runner)) return add({Problem, "Runner", format("{} is missing", runner.string()), fix});
    if (const std::string machine = machine_of(runner); !machine.empty() && machine != device_.machine)
      return add(
          {Problem, "Runner", format("{} is built for {}, not {}", runner.string(), machine, device_.machine), fix});
    if (const std::string loader = loader_of(runner);
        !loader.empty() && loader.starts_with("/system/") != device_.is_android) {
      return add({Problem, "Runner",
                  format("{} is built for {}, but the device runs {}", runner.string(),
                         device_.is_android ? "Linux" : "Android", device_.is_android ? "Android" : "Linux"),
                  fix});
    }
    add({Fine, "Runner", runner.string()});
  }

  void check_own_runner() {
    const std::string preset = device_.is_android ? "android" : "aarch64-linux";
    result_.runner_name = "hexcast-run";
    const Path beside = program_folder() / (device_.is_emulated() ? "hexcast-run" : "hexcast-run-" + preset);
    take_runner(options_.runner.empty() ? beside : options_.runner,
                format("run `make runner-{}` in hexcast's source, and name the result with {}; or give "
                       "ExecuTorch's build with {}",
                       preset, spelled("runner"), spelled("build_folder")));
  }

  void check_executorch_runner() {
    const std::string fix =
        "-b must name the folder that ExecuTorch's backends/qualcomm/scripts/build.sh built for the device";
    const Path runner = needs_.is_language_model ? "examples/qualcomm/oss_scripts/llama/qnn_llama_runner"
                                                 : "examples/qualcomm/executor_runner/qnn_executor_runner";
    result_.runner_name = runner.filename();
    take_runner(options_.build_folder / runner, fix);
    for (const std::string& file : take(options_.build_folder, {"backends/qualcomm/libqnn_executorch_backend.so"}))
      add({Problem, "Runner", format("{} is missing", (options_.build_folder / file).string()), fix});
  }

  const Identity& device_;
  const DeviceOptions& options_;
  const qnn::Settings& qnn_;
  const Needs& needs_;
  std::string target_;
  Examination result_;
};

}  // namespace

std::optional<qnn::Chip> Identity::chip() const {
  // A chip for boards has the NPU of its twin with a modem. Variants add letters, as in SM8750P.
  const std::string name = replaced(replaced(chip_name, "QCS6490", "QCM6490"), "QCS8550", "SM8550");
  for (const qnn::Chip& known : qnn::known_chips()) {
    if (name.starts_with(known.name)) return known;
  }
  return std::nullopt;
}

Identity identify(const Adb& adb) {
  const std::vector<std::string> lines = adb.shell(
      "exec 2>/dev/null; echo machine=$(uname -m); echo abi=$(getprop ro.product.cpu.abi); "
      "echo chip=$(getprop ro.soc.model); echo board=$(cat /sys/devices/soc0/machine)");
  std::map<std::string, std::string> facts;
  for (const std::string& line : lines) facts[line.substr(0, line.find('='))] = trim(line.substr(line.find('=') + 1));
  // A 32-bit Android may run on a 64-bit kernel.
  const std::string machine = facts["abi"].starts_with("armeabi") ? facts["abi"] : facts["machine"];
  return {machine, !facts["abi"].empty(), facts["chip"].empty() ? facts["board"] : facts["chip"]};
}

Finding check_release(const std::string& release, std::string_view whose, const Needs& needs) {
  if (release.empty())
    return {Warning, "SDK", format("the release of {} is not known", whose), "keep the SDK's sdk.yaml"};
  if (!qnn::is_too_old(release, needs.sdk_version)) return {Fine, "SDK", format("{} are QNN {}", whose, release)};
  return {Problem, "SDK",
          format("{} needs QNN {} or later, but {} are {}", needs.name, needs.sdk_version, whose, release),
          "get a newer SDK, or compile the model again with this one as " + spelled("qnn")};
}

Examination examine(const Identity& device, const DeviceOptions& options, const qnn::Settings& qnn,
                    const Needs& needs) {
  return Examiner(device, options, qnn, needs).run();
}

}  // namespace hexcast::device
