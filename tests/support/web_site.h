// A running `tracerctl web`, and a recording whose every sample is known.
#pragma once

#include <string>

#include "tests/rig/rig.h"

namespace tracerd::rig {

inline const std::string kAllTime = "range=1-9000000000000000";

// On destruction it must exit with 0 on SIGINT.
class WebSite {
 public:
  struct Reply {
    int status = 0;
    std::string body;
  };

  // `command` is the whole of it, from tracerctl on.
  explicit WebSite(const Args& command, const User& user = kPlainUser);
  ~WebSite();

  const std::string& url() const { return url_; }
  // "http://127.0.0.1:PORT"
  std::string origin() const { return url_.substr(0, url_.rfind('/')); }
  std::string token() const { return url_.substr(url_.rfind('=') + 1); }
  void Stop();

  // With curl, and nothing but `options`.
  Reply Fetch(const std::string& path, const Args& options = {}) const;
  // /api/NAME, with the token. Each parameter is KEY=VALUE.
  Reply Ask(const std::string& name, const Args& parameters) const;
  // The same, which must succeed.
  Json Answer(const std::string& name, const Args& parameters = {}) const;

 private:
  Process process_;
  std::string url_;
};

// The names that come from outside, and that a hostile program could choose.
struct ShopNames {
  std::string host = "web1";
  std::string unit = "shop.service";
  std::string comm = "shop";
  std::string function = "render";
  std::string module = "/bin/shop";
};

// 2026-03-01T14:00:00Z
inline constexpr uint64_t kShopStartUs = 1'772'373'600'000'000;
// "SINCE-UNTIL" for the page, from seconds into that recording.
std::string ShopRange(int since, int until);

// 100 s at 100 Hz. db.service has half a CPU throughout, in `scan`. The shop has a whole one: for
// 50 s in `parse`, and then in its `function`, with a quarter of a CPU of waiting. The session is
// paused from 80 s to 90 s, and the shop is killed for its memory at 95 s.
std::string WriteShopRecording(const std::string& path, const ShopNames& names = {});

}  // namespace tracerd::rig
