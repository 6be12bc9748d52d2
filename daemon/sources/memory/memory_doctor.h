// What `tracerctl doctor` says of the host's settings that disturb a measurement of memory.
#pragma once

#include <string>
#include <vector>

#include "tracerd/v1/service.pb.h"

namespace tracerd::sources::memory {

// Only reads. `root` is put before /proc and /sys.
std::vector<v1::Finding> CheckMemoryDisturbances(const std::string& root = "");

}  // namespace tracerd::sources::memory
