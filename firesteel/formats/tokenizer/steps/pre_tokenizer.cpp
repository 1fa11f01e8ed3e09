#include "firesteel/formats/tokenizer/steps/pre_tokenizer.h"

#include <algorithm>

#include "firesteel/formats/tokenizer/base/pattern.h"
#include "firesteel/formats/tokenizer/base/unicode.h"
#include "firesteel/formats/tokenizer/steps/byte_alphabet.h"

namespace firesteel::detail::tokenizer {
namespace {

using CutStep = std::function<void(TextPiece, OnPiece)>;

/// What becomes of a match.
enum class Delimiter : uint8_t { removed, isolated, with_previous, with_next, contiguous };

Delimiter read_delimiter(JsonSection& step, const char* fallback = nullptr) {
  const std::vector<std::string> names{"Removed", "Isolated", "MergedWithPrevious",
                                       "MergedWithNext", "Contiguous"};
  const auto chosen = std::ranges::find(names, step.choice("behavior", names, fallback));
  return static_cast<Delimiter>(chosen - names.begin());
}

bool joins_previous(Delimiter delimiter, bool is_match, bool follows_match) {
  return (delimiter == Delimiter::with_previous && is_match && !follows_match) ||
         (delimiter == Delimiter::with_next && !is_match && follows_match) ||
         (delimiter == Delimiter::contiguous && is_match == follows_match);
}

// With `invert`, what lies between the matches is the delimiter.
CutStep cut_at(Finder find, Delimiter delimiter, bool invert = false) {
  return [find = std::move(find), delimiter, invert](TextPiece piece, OnPiece emit) {
    size_t word = 0;  // Where the word at hand begins.
    size_t done = 0;
    bool follows_match = false;
    const auto end_word = [&] {
      if (word < done) emit({piece.text.substr(word, done - word), piece.is_first && word == 0});
      word = done;
    };
    const auto advance = [&](size_t end, bool is_match) {
      if (!joins_previous(delimiter, is_match, follows_match)) end_word();
      if (is_match && delimiter == Delimiter::removed) word = end;
      follows_match = is_match;
      done = end;
    };
    find(piece.text, [&](size_t start, size_t end) {
      if (done < start) advance(start, invert);
      advance(end, !invert);
    });
    if (done < piece.text.size()) advance(piece.text.size(), invert);
    end_word();
  };
}

void add_byte_level(JsonSection& step, std::vector<CutStep>& steps) {
  step.ignore({"trim_offsets"});
  if (step.flag("add_prefix_space")) {
    steps.emplace_back([](TextPiece piece, OnPiece emit) {
      if (piece.text.starts_with(' ')) return emit(piece);
      emit({std::string(" ").append(piece.text), piece.is_first});
    });
  }
  if (step.flag("use_regex", true)) {
    constexpr const char* kGpt2Words =
        R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
    steps.push_back(cut_at(regex_finder(kGpt2Words), Delimiter::isolated));
  }
  steps.emplace_back(
      [](TextPiece piece, OnPiece emit) { emit({in_byte_alphabet(piece.text), piece.is_first}); });
}

void add_metaspace(JsonSection& step, std::vector<CutStep>& steps) {
  const MetaspaceSettings settings(step);
  steps.emplace_back([settings, spaces = literal_finder(" ")](TextPiece piece, OnPiece emit) {
    std::string text = replaced(piece.text, spaces, settings.mark, SIZE_MAX);
    const bool wants_mark = piece.is_first ? settings.before_first : settings.before_others;
    if (wants_mark && !text.starts_with(settings.mark)) text.insert(0, settings.mark);
    emit({text, piece.is_first});
  });
  if (settings.split) steps.push_back(cut_at(literal_finder(settings.mark), Delimiter::with_next));
}

CutStep read_fixed_length(JsonSection& step) {
  const int64_t length = step.number("length", 5);
  if (length == 0) refuse("expected ", step.name_of("length"), " to be at least 1, got 0");
  const auto find = [length](std::string_view text, OnMatch found) {
    for (size_t end = 0; end < text.size();) {
      const size_t start = end;
      for (int64_t i = 0; i < length && end < text.size(); ++i) {
        end += code_point_at(text, end).bytes;
      }
      found(start, end);
    }
  };
  return cut_at(find, Delimiter::isolated);
}

CutStep read_cut(JsonSection& step, const std::string& type) {
  if (type == "Whitespace") return cut_at(word_finder(), Delimiter::removed, /*invert=*/true);
  if (type == "WhitespaceSplit")
    return cut_at(character_finder(is_white_space), Delimiter::removed);
  if (type == "FixedLength") return read_fixed_length(step);
  if (type == "CharDelimiterSplit") {
    return cut_at(literal_finder(step.character("delimiter")), Delimiter::removed);
  }
  if (type == "Punctuation") {
    return cut_at(character_finder(is_punctuation), read_delimiter(step, "Isolated"));
  }
  if (type == "Digits") {
    return cut_at(character_finder(is_numeral),
                  step.flag("individual_digits") ? Delimiter::isolated : Delimiter::contiguous);
  }
  if (type != "Split") step.refuse_type(type);
  return cut_at(read_finder(step), read_delimiter(step), step.flag("invert", false));
}

}  // namespace

MetaspaceSettings::MetaspaceSettings(JsonSection& step)
    : mark(step.character("replacement")), split(step.flag("split", true)) {
  step.ignore({"str_rep"});
  const std::string scheme = step.choice("prepend_scheme", {"always", "first", "never"}, "always");
  before_first = step.flag("add_prefix_space", true) && scheme != "never";
  before_others = before_first && scheme == "always";
}

PreTokenizer::PreTokenizer(JsonSection& file) {
  // Each of these can multiply the length of a text.
  constexpr int kMostRewrites = 3;
  int rewrites = 0;
  const auto add = [&](JsonSection& step, const std::string& type) {
    if (type == "ByteLevel" || type == "Metaspace") {
      if (++rewrites > kMostRewrites) {
        refuse("its pre_tokenizer has more than ", kMostRewrites, " ByteLevel and Metaspace steps");
      }
      (type == "ByteLevel" ? add_byte_level : add_metaspace)(step, steps_);
    } else if (type == "BertPreTokenizer") {
      steps_.push_back(cut_at(character_finder(is_white_space), Delimiter::removed));
      steps_.push_back(cut_at(character_finder(is_punctuation), Delimiter::isolated));
    } else {
      steps_.push_back(read_cut(step, type));
    }
  };
  for_each_step(file, "pre_tokenizer", "pretokenizers", add);
}

void PreTokenizer::run_from(size_t step, TextPiece piece, OnPiece on_word) const {
  if (step == steps_.size()) return on_word(piece);
  steps_[step](piece, [&](TextPiece part) { run_from(step + 1, part, on_word); });
}

}  // namespace firesteel::detail::tokenizer
