// The host's CPUs as they are now.
#pragma once

#include <cstdint>
#include <vector>

namespace tracerd::inline host {

std::vector<uint32_t> OnlineCpus();
// Those that are plugged in, online or not.
std::vector<uint32_t> PresentCpus();
// Those that could be plugged in, too.
std::vector<uint32_t> PossibleCpus();

}  // namespace tracerd::inline host
