#include "firesteel/checkpoint/pickle.h"

#include <unordered_map>

#include "firesteel/core/input_file.h"

namespace firesteel::detail {
namespace {

// The names are those of Python's pickletools.
enum class Opcode : uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

class PickleParser {
  using NodeKind = PickleNode::Kind;

 public:
  explicit PickleParser(std::string_view bytes) : bytes_(bytes) {}

  Pickle parse() && {
    for (auto opcode = next<Opcode>(); opcode != Opcode::stop; opcode = next<Opcode>()) {
      if (pickle_.nodes.size() + stack_.size() + marks_.size() + memo_.size() > kMaxValues) {
        refuse("its pickle has more than ", kMaxValues, " values");
      }
      if (!read_value(opcode) && !read_container(opcode)) read_other(opcode);
    }
    pickle_.root = top();
    return std::move(pickle_);
  }

 private:
  bool read_value(Opcode opcode) {
    switch (opcode) {
      case Opcode::none:
        return push({});
      case Opcode::newtrue:
      case Opcode::newfalse:
        return push({.kind = NodeKind::boolean, .integer = opcode == Opcode::newtrue ? 1 : 0});
      case Opcode::binint1:
        return push_integer(next<uint8_t>());
      case Opcode::binint2:
        return push_integer(next<uint16_t>());
      case Opcode::binint:
        return push_integer(next<int32_t>());
      case Opcode::long1:
        return push_long(take(next<uint8_t>()));
      case Opcode::binfloat:
        return push({.kind = NodeKind::real,
                     .real = std::bit_cast<double>(__builtin_bswap64(next<uint64_t>()))});
      case Opcode::short_binunicode:
      case Opcode::short_binstring:
      case Opcode::short_binbytes:
        return push({.kind = NodeKind::string, .text = take(next<uint8_t>())});
      case Opcode::binunicode:
      case Opcode::binstring:
      case Opcode::binbytes:
        return push({.kind = NodeKind::string, .text = take(next<uint32_t>())});
      case Opcode::global:
        return push({.kind = NodeKind::global, .text = line(), .name = line()});
      case Opcode::stack_global: {
        const auto names = pop(2);
        return push(
            {.kind = NodeKind::global, .text = node(names[0]).text, .name = node(names[1]).text});
      }
      case Opcode::binpersid:
        return push({.kind = NodeKind::persistent, .items = pop(1)});
      case Opcode::reduce:
      case Opcode::newobj:
        return push_call(pop(2));
      default:
        return false;
    }
  }

  bool read_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::empty_tuple:
      case Opcode::empty_list:
        return push({.kind = NodeKind::sequence});
      case Opcode::empty_dict:
        return push({.kind = NodeKind::dict});
      case Opcode::tuple:
        return push({.kind = NodeKind::sequence, .items = pop_to_mark()});
      case Opcode::tuple1:
      case Opcode::tuple2:
      case Opcode::tuple3: {
        const size_t count = static_cast<size_t>(opcode) - static_cast<size_t>(Opcode::tuple1) + 1;
        return push({.kind = NodeKind::sequence, .items = pop(count)});
      }
      case Opcode::append:
        return extend(NodeKind::sequence, pop(1));
      case Opcode::appends:
        return extend(NodeKind::sequence, pop_to_mark());
      case Opcode::setitem:
        return extend(NodeKind::dict, pop(2));
      case Opcode::setitems:
        return extend(NodeKind::dict, pop_to_mark());
      default:
        return false;
    }
  }

  void read_other(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
        take(1);
        return;
      case Opcode::frame:
        take(sizeof(uint64_t));
        return;
      case Opcode::mark:
        return marks_.push_back(stack_.size());
      case Opcode::build:  // An object's attributes, such as the _metadata of a state_dict.
        pop(1);
        return;
      case Opcode::binput:
        return remember(next<uint8_t>());
      case Opcode::long_binput:
        return remember(next<uint32_t>());
      case Opcode::memoize:
        return remember(memo_.size());
      case Opcode::binget:
        return recall(next<uint8_t>());
      case Opcode::long_binget:
        return recall(next<uint32_t>());
      default:
        refuse("its pickle has the opcode ", static_cast<int>(opcode), " at byte ",
               pickle_.size - 1, ", which a plain state_dict does not use");
    }
  }

  [[noreturn]] void corrupt() const { refuse("its pickle is corrupt at byte ", pickle_.size); }

  std::string_view take(size_t count) {
    if (count > bytes_.size() - pickle_.size) refuse("its pickle is cut short");
    return bytes_.substr(std::exchange(pickle_.size, pickle_.size + count), count);
  }

  template <class T>
  T next() {
    return number_at<T>(take(sizeof(T)), 0);
  }

  std::string_view line() {
    const std::string_view text = take(bytes_.substr(pickle_.size).find('\n'));
    take(1);
    return text;
  }

  PickleNode& node(uint32_t index) { return pickle_.nodes[index]; }

  uint32_t top() const {
    if (stack_.empty()) corrupt();
    return stack_.back();
  }

  bool push(PickleNode value) {
    stack_.push_back(pickle_.nodes.size());
    pickle_.nodes.push_back(std::move(value));
    return true;
  }

  bool push_integer(int64_t value) { return push({.kind = NodeKind::integer, .integer = value}); }

  // Two's complement of any length. One beyond 64 bits becomes a real.
  bool push_long(std::string_view digits) {
    const bool negative = !digits.empty() && static_cast<signed char>(digits.back()) < 0;
    uint64_t exact = negative ? ~uint64_t{0} : 0;
    double rough = negative ? -1 : 0;
    for (size_t i = digits.size(); i-- > 0;) {
      exact = exact << 8 | static_cast<uint8_t>(digits[i]);
      rough = rough * 256 + static_cast<uint8_t>(digits[i]);
    }
    if (digits.size() > sizeof(exact)) return push({.kind = NodeKind::real, .real = rough});
    return push_integer(static_cast<int64_t>(exact));
  }

  bool push_call(std::vector<uint32_t> parts) {
    const PickleNode& function = node(parts[0]);
    if (function.text != "collections" || function.name != "OrderedDict") {
      return push({.kind = NodeKind::call, .items = std::move(parts)});
    }
    // Python 2 passes the entries as a list of pairs; Python 3 sets them afterwards.
    PickleNode dict{.kind = NodeKind::dict};
    if (const auto& arguments = node(parts[1]).items; !arguments.empty()) {
      const std::vector<uint32_t> pairs = std::exchange(node(arguments[0]).items, {});
      for (const uint32_t pair : pairs) {
        const auto& entry = node(pair).items;
        if (entry.size() != 2) corrupt();
        dict.items.insert(dict.items.end(), entry.begin(), entry.end());
      }
    }
    return push(std::move(dict));
  }

  std::vector<uint32_t> pop(size_t count) {
    if (count > stack_.size()) corrupt();
    std::vector<uint32_t> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<uint32_t> pop_to_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) corrupt();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  bool extend(NodeKind kind, const std::vector<uint32_t>& items) {
    PickleNode& target = node(top());
    if (target.kind == NodeKind::call) return true;  // Its reader refuses it, by its name.
    if (target.kind != kind || (kind == NodeKind::dict && items.size() % 2 != 0)) corrupt();
    target.items.insert(target.items.end(), items.begin(), items.end());
    return true;
  }

  void remember(uint32_t slot) { memo_[slot] = top(); }

  void recall(uint32_t slot) {
    const auto found = memo_.find(slot);
    if (found == memo_.end()) corrupt();
    stack_.push_back(found->second);
  }

  std::string_view bytes_;
  Pickle pickle_;
  std::vector<uint32_t> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint32_t, uint32_t> memo_;
};

}  // namespace

Pickle parse_pickle(std::string_view bytes) { return PickleParser(bytes).parse(); }

}  // namespace firesteel::detail
