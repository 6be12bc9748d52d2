// The host's CPUs as they are now.
#pragma once

#include <cstdint>
#include <vector>

namespace tracerd::inline host {

std::vector<uint32_t> OnlineCpus();
// The CPUs that are plugged in, whether online or not.
std::vector<uint32_t> PresentCpus();
// The present CPUs, and those that could be hot-plugged.
std::vector<uint32_t> PossibleCpus();

}  // namespace tracerd::inline host
