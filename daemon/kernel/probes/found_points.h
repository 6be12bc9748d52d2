// The helper's answer to "probe_points": where to probe each of a list of functions.
#pragma once

#include <string>

#include "daemon/stacks/wire.h"
#include "lib/binary/probe_points.h"

namespace tracerd::inline probes {

// For one function. A point's address is an offset in the file.
struct FoundPoints {
  std::string refusal;
  bool on_goroutine = false;
  bool is_go_assembly = false;
  ProbePoints found;
};

inline FoundPoints ReadPoints(WireReader& reply, uint64_t file_bytes) {
  constexpr size_t kMaxPointsPerFunction = 4096;
  constexpr size_t kMaxReasonBytes = 512;
  FoundPoints result{.refusal = std::string(reply.Text(kMaxReasonBytes))};
  if (!result.refusal.empty()) return result;
  result.on_goroutine = reply.Number(1);
  result.is_go_assembly = reply.Number(1);
  result.found.hands_over = reply.Number(1);
  result.found.ends_at_jump = reply.Number(1);
  result.found.points.resize(reply.Count(kMaxPointsPerFunction));
  for (ProbePoint& point : result.found.points) {
    point.address = reply.Number(file_bytes - 1);
    point.role = static_cast<ProbePoint::Role>(reply.Number(ProbePoint::kJumpAway));
    point.taken_when = reply.Number(kAlways);
    point.emulated = reply.Number(1);
  }
  return result;
}

}  // namespace tracerd::inline probes
