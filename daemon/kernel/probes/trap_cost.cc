#include "daemon/kernel/probes/trap_cost.h"

#include <sys/mman.h>
#include <unistd.h>

#include <mutex>

#include "daemon/kernel/perf/perf_open.h"
#include "daemon/tasks/mapped_files.h"
#include "lib/base/clock.h"

extern "C" void tracerd_emulated_site();
extern "C" void tracerd_stepped_site();

#if defined(__aarch64__)
asm(".pushsection .text; .p2align 2\n"
    "tracerd_emulated_site: ret\n"
    "tracerd_stepped_site: mov x0, x0; ret\n"
    ".popsection");
#else
asm(".pushsection .text\n"
    "tracerd_emulated_site: jmp 1f; 1: ret\n"
    "tracerd_stepped_site: ret\n"
    ".popsection");
#endif

namespace tracerd::inline probes {
namespace {

// A measurement that was taken while the host was busy should not last for ever.
constexpr uint64_t kValidForNs = 600 * kSecond;

StatusOr<uint64_t> OffsetInProgram(void (*function)()) {
  const auto address = reinterpret_cast<uintptr_t>(function);
  ASSIGN_OR_RETURN(const std::string maps, ReadFile("/proc/self/maps"));
  for (const MappingReport& mapping : ParseProcMaps(maps)) {
    if (address >= mapping.start && address < mapping.end) {
      return address - mapping.start + mapping.file_offset;
    }
  }
  return NotFound("tracerd cannot find its own code");
}

// The fastest round, since interrupts only ever add time, and too high a cost would make calls seem
// shorter than they are.
uint64_t TimeOneCall(void (*function)()) {
  constexpr int kRounds = 16, kCalls = 8;
  uint64_t fastest_ns = kNever;
  for (int round = 0; round < kRounds; ++round) {
    const uint64_t start_ns = NowNs();
    for (int call = 0; call < kCalls; ++call) function();
    fastest_ns = std::min(fastest_ns, NowNs() - start_ns);
  }
  return fastest_ns / kCalls;
}

}  // namespace

StatusOr<TrapCost> TrapCost::Measure() {
  static std::mutex mutex;
  static uint64_t valid_until_ns = 0, emulated_ns = 0, stepped_ns = 0;
  const std::lock_guard lock(mutex);
  TrapCost cost;
  if (NowNs() >= valid_until_ns) {
    RETURN_IF_ERROR(cost.ProbeOwnCode());
    // A hit costs more if it is recorded. A ring that cannot be written to never fills.
    const size_t ring_bytes = 2 * getpagesize();
    void* const ring = mmap(nullptr, ring_bytes, PROT_READ, MAP_SHARED, cost.event_.get(), 0);
    emulated_ns = TimeOneCall(tracerd_emulated_site);
    stepped_ns = TimeOneCall(tracerd_stepped_site);
    if (ring != MAP_FAILED) munmap(ring, ring_bytes);
    valid_until_ns = NowNs() + kValidForNs;
  }
  cost.emulated_ns_ = emulated_ns;
  cost.stepped_ns_ = stepped_ns;
  return cost;
}

Status TrapCost::ProbeOwnCode() {
  ASSIGN_OR_RETURN(const Fd program, Open("/proc/self/exe"));
  std::vector<ProbeSite> sites;
  for (void (*function)() : {tracerd_emulated_site, tracerd_stepped_site}) {
    ASSIGN_OR_RETURN(const uint64_t offset, OffsetInProgram(function));
    sites.push_back({.file = program.get(), .file_offset = offset});
  }
  ASSIGN_OR_RETURN(probe_, ProbeDefinition::Define(sites));
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, probe_->format().id);
  attr.sample_period = 1;
  attr.sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  ASSIGN_OR_RETURN(event_, OpenPerfEvent(attr, {.tid = 0}, "a uprobe"));
  return OkStatus();
}

}  // namespace tracerd::inline probes
