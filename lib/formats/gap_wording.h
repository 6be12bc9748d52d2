// Why a history has no data for some time, in words.
#pragma once

#include <string_view>

namespace tracerd::inline formats {

inline std::string_view GapWording(std::string_view reason) {
  if (reason == "restart") return "the daemon was not running";
  if (reason == "reboot") return "the host was rebooted";
  if (reason == "clock") return "the clock was set forward";
  if (reason == "disk_full") return "the disk was nearly full";
  if (reason == "damaged") return "its file is damaged";
  return "it was not recorded, or is no longer kept";
}

}  // namespace tracerd::inline formats
