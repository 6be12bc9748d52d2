// What `tracerctl doctor` says of the host's settings that disturb a measurement of memory.
#pragma once

#include <string>
#include <vector>

#include "tracerd/v1/service.pb.h"

namespace tracerd::sources::memory {

// Changes nothing. `root` is a prefix for the paths in /proc and /sys.
std::vector<v1::Finding> CheckMemoryDisturbances(const std::string& root = "");

}  // namespace tracerd::sources::memory
