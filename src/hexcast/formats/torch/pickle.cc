#include "hexcast/formats/torch/pickle.h"

#include <bit>
#include <unordered_map>

#include "hexcast/base/error.h"

namespace hexcast::formats {
namespace {

[[noreturn]] void fail_as_bad_pickle() { fail("its pickle is damaged, or is not what torch.save writes"); }

class Machine {
 public:
  Machine(const Bytes& data, std::deque<Pickled>& objects) : data_(data), objects_(objects) {}

  const Pickled* run() {
    for (auto opcode = take<uint8_t>(); opcode != '.'; opcode = take<uint8_t>()) step(opcode);
    return pop();
  }

 private:
  void step(uint8_t opcode) {
    switch (opcode) {
      case 0x80: take_bytes(1); break;                                          // PROTO
      case 0x95: take_bytes(8); break;                                          // FRAME
      case '(': marks_.push_back(stack_.size()); break;                         // MARK
      case 'N': push({}); break;                                                // NONE
      case 0x88: push({Pickled::Kind::Integer, 1}); break;                      // NEWTRUE
      case 0x89: push({Pickled::Kind::Integer, 0}); break;                      // NEWFALSE
      case 'K': push({Pickled::Kind::Integer, take<uint8_t>()}); break;         // BININT1
      case 'M': push({Pickled::Kind::Integer, take<uint16_t>()}); break;        // BININT2
      case 'J': push({Pickled::Kind::Integer, take<int32_t>()}); break;         // BININT
      case 0x8a: push({Pickled::Kind::Integer, take_long()}); break;            // LONG1
      case 'G': push({Pickled::Kind::Other, 0, take_bytes(8)}); break;          // BINFLOAT
      case 'X':                                                                 // BINUNICODE
      case 'B': push_text(take<uint32_t>()); break;                             // BINBYTES
      case 0x8c:                                                                // SHORT_BINUNICODE
      case 'C': push_text(take<uint8_t>()); break;                              // SHORT_BINBYTES
      case ')':                                                                 // EMPTY_TUPLE
      case ']': push({Pickled::Kind::Sequence}); break;                         // EMPTY_LIST
      case '}': push({Pickled::Kind::Dict}); break;                             // EMPTY_DICT
      case 't': push_tuple(count_to_mark()); break;                             // TUPLE
      case 0x85:                                                                // TUPLE1
      case 0x86:                                                                // TUPLE2
      case 0x87: push_tuple(opcode - 0x84); break;                              // TUPLE3
      case 'a': append(1); break;                                               // APPEND
      case 's': append(2); break;                                               // SETITEM
      case 'e':                                                                 // APPENDS
      case 'u': append(count_to_mark()); break;                                 // SETITEMS
      case 'q': memo_[take<uint8_t>()] = top(); break;                          // BINPUT
      case 'r': memo_[take<uint32_t>()] = top(); break;                         // LONG_BINPUT
      case 0x94: memo_.emplace(memo_.size(), top()); break;                     // MEMOIZE
      case 'h': recall(take<uint8_t>()); break;                                 // BINGET
      case 'j': recall(take<uint32_t>()); break;                                // LONG_BINGET
      case 'c': push_named_global(); break;                                     // GLOBAL
      case 0x93: push_stacked_global(); break;                                  // STACK_GLOBAL
      case 'R':                                                                 // REDUCE
      case 0x81: push_call(); break;                                            // NEWOBJ
      case 'b': pop(); break;                                                   // BUILD
      case 'Q': push({Pickled::Kind::Persistent, 0, "", pop()->items}); break;  // BINPERSID
      default: fail_as_bad_pickle();
    }
  }

  template <class T>
  T take() {
    position_ += sizeof(T);
    return data_.read<T>(position_ - sizeof(T));
  }

  std::string take_bytes(size_t count) {
    position_ += count;
    return std::string(data_.slice(position_ - count, count).text());
  }

  std::string take_line() {
    const size_t end = data_.text().find('\n', position_);
    if (end == std::string_view::npos) fail_as_bad_pickle();
    const std::string line = take_bytes(end - position_ + 1);
    return line.substr(0, line.size() - 1);
  }

  int64_t take_long() {
    std::string digits = take_bytes(take<uint8_t>());
    const bool negative = !digits.empty() && (digits.back() & 0x80) != 0;
    digits.resize(sizeof(int64_t), negative ? '\xff' : '\0');
    return Bytes::copy_of(digits).read<int64_t>(0);
  }

  void push(Pickled object) {
    // Memory is limited, as each call copies its name and arguments, and the memo can repeat those without end.
    constexpr size_t kMostBytes = 500'000'000;
    bytes_ += sizeof object + object.text.size() + object.items.size() * sizeof(void*);
    if (bytes_ > kMostBytes) fail("its pickle is too large; save tensors, not lists of numbers");
    stack_.push_back(&objects_.emplace_back(std::move(object)));
  }

  void push_text(size_t size) { push({Pickled::Kind::Text, 0, take_bytes(size)}); }
  void push_tuple(size_t count) { push({Pickled::Kind::Sequence, 0, "", pop_items(count)}); }

  void push_named_global() {
    const std::string module = take_line();
    push({Pickled::Kind::Global, 0, module + "." + take_line()});
  }

  void push_stacked_global() {
    const auto parts = pop_items(2);
    push({Pickled::Kind::Global, 0, parts[0]->text + "." + parts[1]->text});
  }

  void push_call() {
    const auto parts = pop_items(2);
    push({Pickled::Kind::Call, 0, parts[0]->text, parts[1]->items});
  }

  void append(size_t count) {
    const auto items = pop_items(count);
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  void recall(size_t key) {
    if (!memo_.contains(key)) fail_as_bad_pickle();
    stack_.push_back(memo_[key]);
  }

  Pickled* top() const {
    if (stack_.empty()) fail_as_bad_pickle();
    return stack_.back();
  }

  const Pickled* pop() { return pop_items(1).front(); }

  std::vector<const Pickled*> pop_items(size_t count) {
    if (count > stack_.size()) fail_as_bad_pickle();
    std::vector<const Pickled*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  size_t count_to_mark() {
    if (marks_.empty()) fail_as_bad_pickle();
    const size_t mark = marks_.back();
    marks_.pop_back();
    return stack_.size() - mark;
  }

  const Bytes& data_;
  std::deque<Pickled>& objects_;
  size_t position_ = 0;
  size_t bytes_ = 0;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, Pickled*> memo_;
};

}  // namespace

const Pickled& Pickled::at(size_t index, Pickled::Kind expected) const {
  if (index >= items.size() || items[index]->kind != expected) fail_as_bad_pickle();
  return *items[index];
}

Pickle::Pickle(const Bytes& data) : root_(Machine(data, objects_).run()) {}

void PickleWriter::integer(int64_t value) {
  data_ += "\x8a\x08";
  append_raw(data_, value);
}

void PickleWriter::real(double value) {
  data_ += 'G';
  append_raw(data_, __builtin_bswap64(std::bit_cast<uint64_t>(value)));
}

void PickleWriter::text(std::string_view value) {
  data_ += 'X';
  append_raw(data_, static_cast<uint32_t>(value.size()));
  data_ += value;
}

void PickleWriter::global(std::string_view module, std::string_view name) {
  data_ += format("c{}\n{}\n", module, name);
}

}  // namespace hexcast::formats
