#pragma once

#include <string>
#include <string_view>

namespace firesteel::detail::tokenizer {

/// What `\w` matches, as the inside of a PCRE2 class.
constexpr std::string_view kWordClass = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";

/// A tokenizer.json has its regular expressions in Oniguruma's dialect. This gives the one that
/// means the same to PCRE2 in its multiline mode, and refuses syntax that it does not know.
/// `is_script` tells the names of scripts from those of other properties.
std::string in_pcre2_dialect(std::string_view pattern, bool (*is_script)(const std::string&));

}  // namespace firesteel::detail::tokenizer
