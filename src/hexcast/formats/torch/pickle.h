#pragma once

#include <deque>
#include <string>
#include <vector>

#include "hexcast/base/bytes.h"

namespace hexcast::formats {

/// An object as a pickle describes it. Nothing is ever imported or called: a call stays a description of one.
struct Pickled {
  enum class Kind : uint8_t { Other, Integer, Text, Sequence, Dict, Global, Call, Persistent };

  Kind kind = Kind::Other;
  int64_t integer = 0;
  /// The text, or the dotted name of a global or of what is called.
  std::string text = {};
  /// The items, a dict's alternating keys and values, a call's arguments, or the parts of a persistent id.
  std::vector<const Pickled*> items = {};

  /// Fails unless there is such an item, of that kind.
  const Pickled& at(size_t index, Kind expected) const;
};

/// The items of a dict are alternating keys and values.
inline bool is_dict(const Pickled& object) {
  return object.kind == Pickled::Kind::Dict || object.text == "collections.OrderedDict";
}

/// Owns the objects of one pickle, which may refer to each other in cycles.
class Pickle {
 public:
  explicit Pickle(const Bytes& data);
  const Pickled& root() const { return *root_; }

 private:
  std::deque<Pickled> objects_;
  const Pickled* root_;
};

/// Writes protocol 2. A tuple, list or dict is `begin`, then its items, then its end.
class PickleWriter {
 public:
  void none() { data_ += 'N'; }
  void boolean(bool value) { data_ += value ? '\x88' : '\x89'; }
  void integer(int64_t value);
  void real(double value);
  void text(std::string_view value);
  void global(std::string_view module, std::string_view name);
  void begin() { data_ += '('; }
  void end_tuple() { data_ += 't'; }
  void begin_list() { data_ += "]("; }
  void end_list() { data_ += 'e'; }
  void begin_dict() { data_ += "}("; }
  void end_dict() { data_ += 'u'; }
  /// Calls the global that was written before the last tuple.
  void call() { data_ += 'R'; }
  /// Makes the last tuple a persistent id.
  void persistent() { data_ += 'Q'; }

  Bytes finish() const { return Bytes::copy_of(data_ + '.'); }

 private:
  std::string data_ = "\x80\x02";
};

}  // namespace hexcast::formats
