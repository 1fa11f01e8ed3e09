#include "firesteel/io/text_encoding.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "firesteel/core/text.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

// Lines may end in LF, CRLF or CR, or in the CR CR LF of a CRLF that Windows translated again.
void unify_line_ends(std::string& text) {
  size_t size = text.find('\r');
  if (size == std::string::npos) return;
  for (size_t i = size; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[size++] = text[i];
    } else if (text[i + 1] != '\n' && text.compare(i, 3, "\r\r\n") != 0) {
      text[size++] = '\n';
    }
  }
  text.resize(size);
}

[[noreturn]] void refuse_encoding(std::string before, const std::string& encoding) {
  unify_line_ends(before);
  refuse("line ", std::ranges::count(before, '\n') + 1, " is not text in ", in_quotes(encoding),
         "; save the file as UTF-8, or pass its .encoding, such as \"windows-1252\" or \"UTF-16\"");
}

std::string converted(const InputFile& file, const std::string& encoding) {
  // iconv would take no name for the locale's encoding, and "//IGNORE" for leave to drop bytes.
  const bool plain_name = !encoding.empty() && encoding.find('/') == std::string::npos;
  iconv_t opened = plain_name ? iconv_open("UTF-8", encoding.c_str()) : nullptr;
  if (!plain_name || reinterpret_cast<intptr_t>(opened) == -1) {
    refuse(
        "expected an .encoding that iconv knows, spelled as \"UTF-8\", \"UTF-16\", \"ISO-8859-1\" "
        "or",
        " \"windows-1252\" are, got ", in_quotes(encoding));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);

  constexpr uint64_t kPiece = 1 << 16;
  std::string text;
  text.reserve(file.size());
  std::string piece(4 * kPiece, '\0');
  // Returns false at bytes that are not text. A null `from` ends the conversion.
  const auto append = [&](char** from, size_t* left) {
    char* to = piece.data();
    size_t room = piece.size();
    const bool valid =
        iconv(opened, from, left, &to, &room) != static_cast<size_t>(-1) || errno != EILSEQ;
    text.append(piece.data(), to);
    return valid;
  };
  for (uint64_t offset = 0; offset < file.size();) {
    std::string bytes = file.read(offset, std::min(kPiece, file.size() - offset));
    char* from = bytes.data();
    size_t left = bytes.size();
    // A character that a piece cuts in two starts the next piece, unless the file ends in it.
    if (!append(&from, &left) || left == bytes.size()) refuse_encoding(std::move(text), encoding);
    offset += bytes.size() - left;
  }
  append(nullptr, nullptr);
  return text;
}

// Sorting the marks on a letter takes utf8proc the square of their number.
void refuse_piled_marks(std::string_view text) {
  constexpr int kMaxMarks = 100;
  int marks = 0;
  for_each_code_point(text, [&](char32_t code, std::string_view /*bytes*/) {
    const utf8proc_category_t kind = utf8proc_category(static_cast<utf8proc_int32_t>(code));
    const bool mark = kind == UTF8PROC_CATEGORY_MN || kind == UTF8PROC_CATEGORY_MC ||
                      kind == UTF8PROC_CATEGORY_LM;
    marks = mark ? marks + 1 : 0;
    if (marks > kMaxMarks) {
      refuse(in_quotes(text), " has more accents on one letter than the limit of ", kMaxMarks);
    }
  });
}

std::string normalized(std::string_view text, int options) {
  refuse_piled_marks(text);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) refuse(in_quotes(text), ": ", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
}

}  // namespace

std::string read_text(const std::filesystem::path& path, const std::string& encoding,
                      uint64_t limit) {
  const InputFile file(path);
  if (file.size() > limit) refuse("it has ", file.size(), " bytes; the limit is ", limit);
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 4));
  if (start == "PK\x03\x04" || start == "\xd0\xcf\x11\xe0") {
    refuse("it is a spreadsheet's own file or an archive; save the sheet as CSV");
  }
  if (start.starts_with("\x1f\x8b")) refuse("it is compressed with gzip; unpack it first");

  std::string text = converted(file, encoding);
  constexpr std::string_view kByteOrderMark = "\ufeff";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.ends_with('\x1a')) text.pop_back();  // DOS's end of file.
  unify_line_ends(text);
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    refuse("line ", std::count(text.data(), text.data() + zero, '\n') + 1, " has a zero byte, so",
           " the file is binary or has another .encoding, such as \"UTF-16LE\"");
  }
  return text;
}

std::string composed(std::string text) {
  return is_ascii(text) ? std::move(text) : normalized(text, 0);
}

std::string folded(std::string_view text) {
  return is_ascii(text) ? lower_case(text) : normalized(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
}

std::string folded_word(std::string_view text) {
  std::string word = folded(text);
  word.erase(word.find_last_not_of(" \t\r\n.") + 1);
  return word.erase(0, word.find_first_not_of(" \t\r\n"));
}

}  // namespace firesteel::detail
