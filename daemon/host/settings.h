// The parts of the config that sources read. Fixed before the first session starts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tracerd::inline host {

struct Settings {
  // Shared by every daemon on the host, and gone at reboot: for leases and their saved values.
  std::string runtime_directory = "/run/tracerd";
  std::vector<std::string> debug_directories = {"/usr/lib/debug"};
  std::string containers_root = "/";
  // For the indexes of binaries that are kept between sessions. Empty: none are.
  std::string index_directory;
  uint64_t symbol_cache_bytes = uint64_t{64} << 20;
};

const Settings& GetSettings();
void SetSettings(Settings settings);

}  // namespace tracerd::inline host
