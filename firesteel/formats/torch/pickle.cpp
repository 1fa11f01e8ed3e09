#include "firesteel/formats/torch/pickle.h"

#include <charconv>
#include <unordered_map>
#include <utility>

#include "firesteel/formats/torch/pickle_opcodes.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

class PickleParser {
  using NodeKind = PickleNode::Kind;

 public:
  explicit PickleParser(std::string_view bytes) : bytes_(bytes) { pickle_.nodes.emplace_back(); }

  Pickle parse() && {
    for (auto opcode = next<Opcode>(); opcode != Opcode::stop; opcode = next<Opcode>()) {
      if (pickle_.nodes.size() + stack_.size() + marks_.size() + memo_.size() > kMaxValues) {
        refuse("its pickle has more than ", kMaxValues, " values");
      }
      if (!read_value(opcode) && !read_container(opcode) && !read_object(opcode))
        read_other(opcode);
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
      case Opcode::long4:
        return push_long(take(next<uint32_t>()));
      case Opcode::text_int:
      case Opcode::text_long:
        return push_decimal(line());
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
      case Opcode::binunicode8:
      case Opcode::binbytes8:
      case Opcode::bytearray8:
        return push({.kind = NodeKind::string, .text = take(next<uint64_t>())});
      default:
        return false;
    }
  }

  bool read_object(Opcode opcode) {
    switch (opcode) {
      case Opcode::global:
        return push({.kind = NodeKind::global, .text = line(), .name = line()});
      case Opcode::stack_global: {
        const auto names = pop(2);
        return push(
            {.kind = NodeKind::global, .text = node(names[0]).text, .name = node(names[1]).text});
      }
      case Opcode::ext1:  // A class that copyreg knows by a number.
      case Opcode::ext2:
      case Opcode::ext4:
        take(size_t{1} << (static_cast<int>(opcode) - static_cast<int>(Opcode::ext1)));
        return push({.kind = NodeKind::global, .text = "copyreg", .name = "extension"});
      case Opcode::binpersid:
        return push({.kind = NodeKind::persistent, .arguments = pop(1)[0]});
      case Opcode::reduce:
      case Opcode::newobj:
        return push_call(pop(2));
      case Opcode::newobj_ex: {  // Its arguments by keyword become its entries.
        const auto parts = pop(3);
        return push_call(parts) && extend(NodeKind::dict, std::exchange(node(parts[2]).items, {}));
      }
      case Opcode::obj: {  // A class of Python 2's older kind, and its arguments.
        const auto parts = pop_to_mark();
        if (parts.empty()) corrupt();
        return push_call({parts[0], add({.kind = NodeKind::sequence,
                                         .items = {parts.begin() + 1, parts.end()}})});
      }
      case Opcode::build: {
        const uint32_t state = pop(1)[0];
        node(top()).state = state;
        return true;
      }
      default:
        return false;
    }
  }

  bool read_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::empty_tuple:
      case Opcode::empty_list:
      case Opcode::empty_set:
        return push({.kind = NodeKind::sequence});
      case Opcode::empty_dict:
        return push({.kind = NodeKind::dict});
      case Opcode::tuple:
      case Opcode::frozenset:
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
      case Opcode::additems:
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
      case Opcode::pop:
        pop(1);
        return;
      case Opcode::pop_mark:
        pop_to_mark();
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
               pickle_.size - 1,
               "; it is corrupt, or of protocol 0, which torch.load cannot read either");
    }
  }

  [[noreturn]] void corrupt() const { refuse("its pickle is corrupt at byte ", pickle_.size); }

  std::string_view take(size_t count) {
    if (count > bytes_.size() - pickle_.size) throw PickleCutShort();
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

  uint32_t add(PickleNode value) {
    pickle_.nodes.push_back(std::move(value));
    return pickle_.nodes.size() - 1;
  }

  bool push(PickleNode value) {
    stack_.push_back(add(std::move(value)));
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

  // Protocol 1 writes bools and large integers as text.
  bool push_decimal(std::string_view text) {
    if (text == "00" || text == "01") {
      return push({.kind = NodeKind::boolean, .integer = text == "01" ? 1 : 0});
    }
    int64_t value = 0;
    const std::errc error = std::from_chars(text.data(), text.data() + text.size(), value).ec;
    if (error == std::errc::invalid_argument) corrupt();
    if (error == std::errc()) return push_integer(value);
    return push({.kind = NodeKind::real, .real = std::strtod(std::string(text).c_str(), nullptr)});
  }

  // The parts are the function and the tuple of its arguments.
  bool push_call(const std::vector<uint32_t>& parts) {
    const PickleNode* function = &node(parts[0]);
    const std::vector<uint32_t>& arguments = node(parts[1]).items;
    if (function->name == "_reconstructor" && !arguments.empty()) function = &node(arguments[0]);
    const bool builtin = function->text == "builtins" || function->text == "__builtin__";
    if (builtin && (function->name == "set" || function->name == "frozenset") &&
        arguments.size() == 1) {
      stack_.push_back(arguments[0]);
      return true;
    }
    if (function->text != "collections" || function->name != "OrderedDict") {
      return push({.kind = NodeKind::object,
                   .arguments = parts[1],
                   .text = function->text,
                   .name = function->name});
    }
    // Python 2 passes the entries as a list of pairs; Python 3 sets them afterwards.
    PickleNode dict{.kind = NodeKind::dict};
    if (!arguments.empty()) {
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
    const bool object = node(top()).kind == NodeKind::object;
    const bool appends = object && kind == NodeKind::sequence;
    if (appends && node(top()).appended == 0) {
      const uint32_t list = add({.kind = NodeKind::sequence});
      node(top()).appended = list;
    }
    PickleNode& target = node(appends ? node(top()).appended : top());
    if ((!object && target.kind != kind) || (kind == NodeKind::dict && items.size() % 2 != 0)) {
      corrupt();
    }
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

const PickleNode& Pickle::item(const PickleNode& sequence, size_t index,
                               std::optional<PickleNode::Kind> kind) const {
  if (index >= sequence.items.size() || (kind && nodes[sequence.items[index]].kind != kind)) {
    refuse("its pickle describes an object wrongly");
  }
  return nodes[sequence.items[index]];
}

Pickle parse_pickle(std::string_view bytes) { return PickleParser(bytes).parse(); }

}  // namespace firesteel::detail
