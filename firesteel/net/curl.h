#pragma once

// The little of libcurl that is used. It is loaded at run time, so that only those who talk to a
// server need it, and its TLS library gets the system's updates. These names and numbers belong to
// libcurl.so.4, whose ABI does not change.

#include <cstddef>
#include <string_view>

namespace firesteel::detail {

struct Curl {
  struct Easy;
  struct List;

  /// An option's number is its index, plus a base for the type of its argument.
  enum Option : int {
    kLowSpeedLimit = 19,
    kLowSpeedTime = 20,
    kNoProgress = 43,
    kUpload = 46,
    kFollowLocation = 52,
    kMaxRedirects = 68,
    kConnectTimeout = 78,
    kNoSignal = 99,
    kWriteData = 10001,
    kUrl = 10002,
    kReadData = 10009,
    kErrorBuffer = 10010,
    kPostFields = 10015,
    kUserAgent = 10018,
    kHttpHeader = 10023,
    kSslCert = 10025,
    kCustomRequest = 10036,
    kProgressData = 10057,
    kCaInfo = 10065,
    kWriteFunction = 20011,
    kReadFunction = 20012,
    kProgressFunction = 20219,
    kUploadSize = 30115,
    kPostFieldSize = 30120,
  };
  static constexpr int kResponseCode = 0x200002;
  static constexpr size_t kAbortRead = 0x10000000;
  static constexpr size_t kErrorSize = 256;

  /// Loads the library at the first call. Throws in the name of `who`, with the fix, if there is
  /// none.
  static const Curl& get(std::string_view who);

  Easy* (*easy_init)();
  void (*easy_cleanup)(Easy*);
  void (*easy_reset)(Easy*);
  int (*easy_setopt)(Easy*, int option, ...);
  int (*easy_perform)(Easy*);
  int (*easy_getinfo)(Easy*, int info, ...);
  const char* (*easy_strerror)(int code);
  List* (*slist_append)(List*, const char*);
  void (*slist_free_all)(List*);
};

}  // namespace firesteel::detail
