#pragma once

// The functions of libcurl that are used. It is loaded at run time, so that only those who talk to
// a server need it, and its TLS library gets the system's updates.

#include <curl/curl.h>

#include <string_view>

namespace firesteel::detail {

struct Curl {
  /// Loads the library at the first call. Throws in the name of `who`, with the fix, if there is
  /// none.
  static const Curl& get(std::string_view who = "Firesteel");

  decltype(&curl_easy_init) easy_init;
  decltype(&curl_easy_cleanup) easy_cleanup;
  decltype(&curl_easy_reset) easy_reset;
  decltype(&curl_easy_setopt) easy_setopt;
  decltype(&curl_easy_perform) easy_perform;
  decltype(&curl_easy_getinfo) easy_getinfo;
  decltype(&curl_easy_strerror) easy_strerror;
  decltype(&curl_easy_escape) easy_escape;
  decltype(&curl_easy_unescape) easy_unescape;
  decltype(&curl_free) free;
  decltype(&curl_getdate) getdate;
  decltype(&curl_slist_append) slist_append;
  decltype(&curl_slist_free_all) slist_free_all;
};

}  // namespace firesteel::detail
