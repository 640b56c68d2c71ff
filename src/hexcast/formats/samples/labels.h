#pragma once

#include "hexcast/formats/samples/input_list.h"

namespace hexcast::formats {

/// Each sample's class, from memory or from a text file. A file's lines are either the classes in the samples' order,
/// or each a file's name and its class, in any order.
Ints read_labels(const LabelSource& source, const InputList& samples);

}  // namespace hexcast::formats
