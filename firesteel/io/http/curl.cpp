#include "firesteel/io/http/curl.h"

#include <dlfcn.h>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

void* open_libcurl(std::string_view who) {
  std::string reasons;
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
    if (reasons.empty()) reasons = dlerror();
  }
  fail(who, "expected libcurl on this machine, but: ", reasons,
       "; install it (apt install libcurl4, or conda install libcurl)");
}

Curl load_libcurl(std::string_view who) {
  void* const library = open_libcurl(who);
  const auto find = [library, who]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) fail(who, "expected libcurl to have ", name);
  };
  Curl curl{};
  decltype(&curl_global_init) global_init = nullptr;
  find(global_init, "curl_global_init");
  find(curl.easy_init, "curl_easy_init");
  find(curl.easy_cleanup, "curl_easy_cleanup");
  find(curl.easy_reset, "curl_easy_reset");
  find(curl.easy_setopt, "curl_easy_setopt");
  find(curl.easy_perform, "curl_easy_perform");
  find(curl.easy_getinfo, "curl_easy_getinfo");
  find(curl.easy_strerror, "curl_easy_strerror");
  find(curl.easy_escape, "curl_easy_escape");
  find(curl.easy_unescape, "curl_easy_unescape");
  find(curl.free, "curl_free");
  find(curl.getdate, "curl_getdate");
  find(curl.slist_append, "curl_slist_append");
  find(curl.slist_free_all, "curl_slist_free_all");
  if (const CURLcode code = global_init(CURL_GLOBAL_ALL); code != CURLE_OK) {
    fail(who, "cannot start libcurl: ", curl.easy_strerror(code));
  }
  return curl;
}

}  // namespace

const Curl& Curl::get(std::string_view who) {
  static const Curl curl = load_libcurl(who);
  return curl;
}

}  // namespace firesteel::detail
