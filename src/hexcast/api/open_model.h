#pragma once

#include "hexcast/api/common.h"
#include "hexcast/sessions/method_chooser.h"

// From a model's file to a session that runs it.

namespace hexcast::api {

/// Null if no device is named.
std::unique_ptr<device::Device> connect(const DeviceOptions& device, const QnnOptions& qnn);

/// For a language model's bundle, its .pte; else the file itself.
InputFile model_file(const InputFile& given);

/// Whether the file is a .pte or a compiled ONNX model.
bool is_program(const InputFile& file);

/// Reads either of those.
pte::Program read_program(const InputFile& file, const QnnOptions& qnn);

/// A program whose main method is the named one, and which the emulator loads. As it cannot load shared weights, such a
/// method is compiled again by itself, from the quantized model beside the .pte.
pte::Program program_for_emulator(const Path& file, const pte::Program& program, const std::string& method,
                                  const QnnOptions& qnn);

/// The compiled model runs on the device, or on the emulator if that is null.
std::unique_ptr<sessions::MethodChooser> open_program(const InputFile& file, const QnnOptions& qnn,
                                                      device::Device* device,
                                                      const sessions::RunSettings& settings = {});

/// A compiled model runs as `open_program` opens it, and any other on the host engine.
std::unique_ptr<sessions::Session> open_session(const InputFile& file, const QnnOptions& qnn, device::Device* device,
                                                const std::string& method = {});

}  // namespace hexcast::api
