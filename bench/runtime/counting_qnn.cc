#include "counting_qnn.h"

#include <dlfcn.h>

#include <optional>
#include <string>

#include "hexcast/qnn/direct/abi.h"

namespace hexcast::bench {
namespace {

namespace abi = qnn::abi;

/// Makes a function in our own copy of the table count its successful calls.
template <const auto& function, class Table, class... Args>
void count_calls(Table& table, abi::Function<Args...> slot, int64_t& counter) {
  static auto* const real = reinterpret_cast<abi::Status (*)(Args...)>(table[slot.slot]);
  static int64_t& count = counter;
  table[slot.slot] = reinterpret_cast<void*>(+[](Args... arguments) {
    const abi::Status status = real(arguments...);
    count += status == 0 ? 1 : 0;
    return status;
  });
}

template <const auto& create, const auto& free, class Table>
void count_handles(Table& table) {
  count_calls<create>(table, create, handle_counts().created);
  count_calls<free>(table, free, handle_counts().freed);
}

template <class Provider>
abi::Status list_copy(const char* file, const char* entry, void (*change)(Provider&), const Provider*** list,
                      uint32_t* count) {
  static std::optional<Provider> copy;
  static const Provider* only = nullptr;
  if (!copy) {
    void* library = dlopen((std::string(handle_counts().folder) + "/" + file).c_str(), RTLD_NOW | RTLD_LOCAL);
    const auto real = library != nullptr
                          ? reinterpret_cast<abi::Status (*)(const Provider***, uint32_t*)>(dlsym(library, entry))
                          : nullptr;
    if (real == nullptr || real(list, count) != 0) return 1;
    change(copy.emplace(***list));
    only = &*copy;
  }
  *list = &only;
  *count = 1;
  return 0;
}

void count_in_backend(abi::BackendProvider& provider) {
  count_handles<abi::kLogCreate, abi::kLogFree>(provider.functions);
  count_handles<abi::kBackendCreate, abi::kBackendFree>(provider.functions);
  count_handles<abi::kDeviceCreate, abi::kDeviceFree>(provider.functions);
  count_handles<abi::kContextFromBinary, abi::kContextFree>(provider.functions);
  count_handles<abi::kProfileCreate, abi::kProfileFree>(provider.functions);
  count_handles<abi::kMemoryRegister, abi::kMemoryDeregister>(provider.functions);
}

void count_in_system(abi::SystemProvider& provider) {
  count_handles<abi::kSystemCreate, abi::kSystemFree>(provider.functions);
}

}  // namespace

HandleCounts& handle_counts() {
  static HandleCounts only;
  return only;
}

extern "C" abi::Status QnnInterface_getProviders(const abi::BackendProvider*** list, uint32_t* count) {
  return list_copy("libQnnHtp.so", "QnnInterface_getProviders", count_in_backend, list, count);
}

extern "C" abi::Status QnnSystemInterface_getProviders(const abi::SystemProvider*** list, uint32_t* count) {
  return list_copy("libQnnSystem.so", "QnnSystemInterface_getProviders", count_in_system, list, count);
}

}  // namespace hexcast::bench
