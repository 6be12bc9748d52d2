// What the probes on a plan's functions record at each hit, and what a hit means for pairing calls.
#pragma once

#include "bpf/call_timing.h"
#include "daemon/kernel/perf/side_band.h"
#include "daemon/kernel/probes/pairing.h"
#include "daemon/kernel/probes/plan.h"
#include "daemon/kernel/tracefs/probe_definition.h"
#include "lib/perf/perf_sample.h"

namespace tracerd::inline probes {

using CallArguments = std::array<uint64_t, CALL_ARGUMENTS>;

struct Hit {
  // The index of a site, or in the kernel of a function. Nothing from a return probe.
  std::optional<size_t> index;
  CallStackId stack;
  // As OpenCall has it.
  int64_t position = 0;
  uint64_t return_address = 0;
  uint64_t value = 0;
  // Packed, to index a condition.
  uint32_t flags = 0;
  CallArguments arguments{};
};

// What to record beyond what pairing needs.
struct HitValues {
  bool result = false;
  bool arguments = false;
};

// `index` is as Hit has it. With one, the first fetch is the return address. Their names all start
// with "tracerd_", to keep them apart from those that a user chooses.
std::vector<ProbeFetch> HitFetches(const CallPlan& plan, std::optional<size_t> index,
                                   HitValues values);

// For one event whose sites have those fetches.
class HitLayout {
 public:
  explicit HitLayout(const EventFormat& format);

  bool Fits(std::string_view record) const { return record.size() >= size_; }
  Hit Read(const PerfSample& sample) const;

 private:
  // 0 for a field that the event lacks.
  using Offset = uint32_t;

  uint32_t size_;
  Offset index_, stack_, return_address_, value_, flags_, goroutine_, stack_top_;
  std::array<Offset, CALL_ARGUMENTS> arguments_;
};

// Applies a hit at a site in user code, and calls `enter(function)` if a call begins there. True if
// it is a return whose entry was not seen.
template <typename Enter>
bool ApplyHit(CallPairing& pairing, const PlannedSite& site, const Hit& hit, Enter enter) {
  if (site.enters && !pairing.TakeRestart(hit.stack, hit.position)) enter(*site.enters);
  if ((site.taken_when >> hit.flags & 1) == 0) return false;
  if (site.restarts) pairing.Restart(hit.stack, hit.position);
  if (site.restarts || site.exit == PlannedSite::kNoExit) return false;
  const bool is_return = site.exit == PlannedSite::kReturn;
  return !pairing.Exit(hit.stack, hit.position, hit.return_address, is_return) && is_return;
}

// Ends the open calls in user code that an exit or an exec ends.
void ApplyTaskChange(CallPairing& pairing, const CallPlan& plan, const TaskChange& change);

}  // namespace tracerd::inline probes
