#include "firesteel/formats/tokenizer/base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "firesteel/formats/tokenizer/base/dialect.h"
#include "firesteel/formats/tokenizer/base/unicode.h"

static_assert(PCRE2_MAJOR > 10 || PCRE2_MINOR >= 40, "Unicode's properties need PCRE2 10.40");

namespace firesteel::detail::tokenizer {
namespace {

template <class T>
using Pcre2Owner = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Pcre2Owner<T> owned(T* made, void (*release)(T*)) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, release};
}

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Null, with `error` set, if it is not a pattern.
pcre2_code* compile_pcre2(const std::string& pattern, int& error) {
  const auto context = owned(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
  PCRE2_SIZE offset = 0;
  return pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                       PCRE2_UTF | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset,
                       context.get());
}

bool is_pcre2_script(const std::string& name) {
  int error = 0;
  const Pcre2Owner<pcre2_code> code(compile_pcre2("\\p{sc:" + name + '}', error), pcre2_code_free);
  // Some releases take the prefix before any property, where it changes nothing.
  return code != nullptr && name.size() > 2;
}

/// The searches of one pattern in one text.
class RegexSearch {
 public:
  RegexSearch(const pcre2_code* code, std::string_view text) : code_(code), text_(text) {
    // A pattern that steps back over each byte a few times stays far below this.
    const size_t steps = std::min<size_t>(100'000 + 100 * text.size(), UINT32_MAX);
    pcre2_set_match_limit(context_.get(), static_cast<uint32_t>(steps));
    pcre2_set_depth_limit(context_.get(), static_cast<uint32_t>(steps));
  }

  /// The start and the end of the first match from `start` on, or null.
  const PCRE2_SIZE* next(size_t start) {
    int result = match(start);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT && !stack_) {
      // A group that repeats needs room for each time. Only what is used takes memory.
      stack_ = owned(pcre2_jit_stack_create(1 << 16, (1 << 20) + 128 * text_.size(), nullptr),
                     pcre2_jit_stack_free);
      pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
      result = match(start);
    }
    if (result == PCRE2_ERROR_NOMATCH) return nullptr;
    if (result < 0) {
      refuse("a regular expression of the tokenizer takes too much work at ",
             in_quotes(text_.substr(start)), ": ", pcre2_message(result));
    }
    return pcre2_get_ovector_pointer(data_.get());
  }

 private:
  // PCRE2's check for valid UTF-8 would read the rest of the text for each match.
  int match(size_t start) {
    return pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), start,
                       PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
  }

  const pcre2_code* code_;
  std::string_view text_;
  Pcre2Owner<pcre2_match_data> data_ =
      owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Pcre2Owner<pcre2_match_context> context_ =
      owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  Pcre2Owner<pcre2_jit_stack> stack_{nullptr, pcre2_jit_stack_free};
};

Finder pcre2_finder(const std::string& pattern) {
  int error = 0;
  const std::shared_ptr<pcre2_code> code(compile_pcre2(pattern, error), pcre2_code_free);
  if (!code) refuse(pcre2_message(error));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets.
  return [code](std::string_view text, OnMatch found) {
    if (text.empty()) return;
    RegexSearch search(code.get(), text);
    std::optional<size_t> last_end;
    for (size_t start = 0; const PCRE2_SIZE* match = search.next(start);) {
      start = match[1];
      if (last_end != start) {
        found(match[0], start);
        last_end = start;
      } else if (start < text.size()) {  // An empty match where the last one ended does not count.
        start += code_point_at(text, start).bytes;
      } else {
        return;
      }
    }
  };
}

// The package's own expressions, unlike those of a file, count the two joiners.
std::string joined_word_class() { return concat(kWordClass, R"(\x{200c}\x{200d})"); }

}  // namespace

Finder literal_finder(std::string wanted) {
  if (wanted.empty()) return pcre2_finder("");
  return [wanted = std::move(wanted)](std::string_view text, OnMatch found) {
    for (size_t at = 0; (at = text.find(wanted, at)) != text.npos; at += wanted.size()) {
      found(at, at + wanted.size());
    }
  };
}

Finder regex_finder(const std::string& pattern) {
  try {
    return pcre2_finder(in_pcre2_dialect(pattern, is_pcre2_script));
  } catch (const Error& error) {
    refuse("the regular expression ", in_quotes(pattern), " cannot be used: ", error.what());
  }
}

Finder character_finder(bool (*wanted)(char32_t)) {
  return [wanted](std::string_view text, OnMatch found) {
    for (size_t at = 0; at < text.size();) {
      const CodePoint next = code_point_at(text, at);
      if (wanted(next.value)) found(at, at + next.bytes);
      at += next.bytes;
    }
  };
}

Finder read_finder(JsonSection& step) {
  JsonSection pattern = step.section("pattern");
  const bool is_regex = pattern.find("Regex") != nullptr;
  pattern.ignore({is_regex ? "Regex" : "String"});
  pattern.finish();
  return is_regex ? regex_finder(pattern.text("Regex")) : literal_finder(pattern.text("String"));
}

bool is_word_character(std::string_view character) {
  static const Finder find = pcre2_finder('[' + joined_word_class() + ']');
  bool is_word = false;
  find(character, [&](size_t /*start*/, size_t /*end*/) { is_word = true; });
  return is_word;
}

Finder word_finder() {
  const std::string word = joined_word_class();
  return pcre2_finder(concat('[', word, "]+|[^", word, R"(\p{White_Space}]+)"));
}

std::string replaced(std::string_view text, const Finder& find, std::string_view content,
                     size_t limit) {
  std::string result;
  size_t done = 0;
  find(text, [&](size_t start, size_t end) {
    result.append(text, done, start - done).append(content);
    check_growth(result.size(), limit);
    done = end;
  });
  result.append(text, done);
  check_growth(result.size(), limit);
  return result;
}

void check_growth(size_t size, size_t limit) {
  if (size > limit) refuse("the tokenizer's steps make a text more than 64 times as long");
}

}  // namespace firesteel::detail::tokenizer
