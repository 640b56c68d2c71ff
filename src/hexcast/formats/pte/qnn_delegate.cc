#include "hexcast/formats/pte/qnn_delegate.h"

#include <delegate_options_generated.h>
#include <xxhash.h>

#include "hexcast/base/error.h"

namespace hexcast::pte {
namespace {

constexpr std::string_view kBackend = "QnnBackend";
constexpr uint32_t kMagic = 0x5678ABCD;
constexpr size_t kHeaderSize = 256;
constexpr int32_t kHtp = 2;

/// ExecuTorch's runtime caches loaded contexts by this signature, so it must differ whenever the contents do.
uint64_t signature_of(const Bytes& binary) { return XXH3_64bits(binary.data(), binary.size()) >> 1; }

Bytes wrap(const Bytes& binary) {
  std::string header;
  append_raw(header, kMagic);
  append_raw(header, signature_of(binary));
  append_raw(header, uint64_t{binary.size()});
  header.resize(kHeaderSize);
  Bytes payload = Bytes::allocate(kHeaderSize + binary.size());
  std::memcpy(payload.mutable_data(), header.data(), kHeaderSize);
  std::memcpy(payload.mutable_data() + kHeaderSize, binary.data(), binary.size());
  return payload;
}

Bytes encode_options(const QnnDelegate& delegate) {
  constexpr int32_t kBurst = 2;
  constexpr int32_t kLogErrors = 1;
  flatbuffers::FlatBufferBuilder builder;
  const auto npu = options::CreateNpu(builder, static_cast<int32_t>(delegate.arch), delegate.vtcm_mb);
  const auto soc = options::CreateSoc(builder, static_cast<int32_t>(delegate.soc_model), npu);
  const auto htp = options::CreateHtpSettings(builder, 0, kBurst, delegate.fp16 ? 1 : 0, 0, true, false, true);
  const auto backend = options::CreateBackend(builder, kHtp, htp);
  builder.Finish(options::CreateOptionsDirect(builder, soc, backend, "", kLogErrors, false, false, 0,
                                              delegate.shared_buffer, delegate.from_context_binary));
  return Bytes::copy_of(builder.GetBufferPointer(), builder.GetSize());
}

}  // namespace

Delegate pack(const QnnDelegate& delegate) {
  if (delegate.context_binary.size() > UINT32_MAX) {
    fail("the compiled model has {}, but ExecuTorch loads at most 4 GiB at once; use fewer bits for the weights",
         describe_bytes(delegate.context_binary.size()));
  }
  return {std::string(kBackend), wrap(delegate.context_binary), "qnn_compile_spec", encode_options(delegate)};
}

bool is_as_packed(const Delegate& delegate) {
  return delegate.payload.read<uint64_t>(sizeof kMagic) == signature_of(unpack(delegate).context_binary);
}

QnnDelegate unpack(const Delegate& delegate) {
  if (delegate.backend != kBackend) fail("uses the backend {}, but hexcast runs only {}", delegate.backend, kBackend);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(delegate.setting.data()), delegate.setting.size());
  const auto* root = options::VerifyOptionsBuffer(verifier) ? options::GetOptions(delegate.setting.data()) : nullptr;
  if (root == nullptr || root->soc() == nullptr || root->soc()->npu() == nullptr || root->backend() == nullptr) {
    fail("its QNN settings are damaged, or name no single chip");
  }
  if (root->backend()->kind() != kHtp || root->backend()->htp() == nullptr) fail("was not compiled for the NPU (HTP)");
  if (root->online_prepare()) fail("is compiled on the device (online_prepare); export it without that option");

  const Bytes& payload = delegate.payload;
  const bool wrapped = payload.read<uint32_t>(0) == kMagic;
  return {.context_binary = wrapped ? payload.slice(kHeaderSize, payload.read<uint64_t>(12)) : payload,
          .soc_model = static_cast<uint32_t>(root->soc()->model()),
          .arch = static_cast<uint32_t>(root->soc()->npu()->arch()),
          .vtcm_mb = root->soc()->npu()->vtcm_mb(),
          .fp16 = root->backend()->htp()->fp16() != 0,
          .shared_buffer = root->shared_buffer(),
          .from_context_binary = root->from_context_binary()};
}

}  // namespace hexcast::pte
