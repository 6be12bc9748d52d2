#include "daemon/sources/latency/kernel_call_namer.h"

#include <algorithm>

namespace tracerd::sources::latency {

uint32_t KernelCallNamer::FunctionFrame(const PlannedFunction& function) {
  return namer_.AddFrame(builder_, function.address);
}

uint32_t KernelCallNamer::CallerFrame(const CallerSite& caller) {
  return caller.return_address == 0 ? 0 : namer_.AddFrame(builder_, caller.return_address - 1);
}

uint32_t KernelCallNamer::AddStack(const PlannedFunction& function, uint64_t return_address,
                                   std::span<const uint64_t> chain, size_t most) {
  // Whatever comes before the caller belongs to the probe.
  auto caller = std::ranges::find(chain, return_address);
  if (caller == chain.end()) caller = chain.begin();
  frames_.assign(1, FunctionFrame(function));
  for (; caller != chain.end(); ++caller) frames_.push_back(namer_.AddFrame(builder_, *caller - 1));
  const bool whole = !chain.empty() && chain.size() < most;
  return builder_.Stack(frames_,
                        whole           ? v1::Stack::COMPLETE
                        : chain.empty() ? v1::Stack::BAD_FRAME
                                        : v1::Stack::TOO_DEEP,
                        v1::Stack::KERNEL);
}

}  // namespace tracerd::sources::latency
