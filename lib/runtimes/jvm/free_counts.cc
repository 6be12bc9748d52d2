#include "lib/runtimes/jvm/free_counts.h"

#include "lib/runtimes/jvm/reading.h"

namespace tracerd::inline runtimes::jvm {
namespace {

constexpr uint32_t kMaxCounters = 4096;

// Collector 1 makes full collections, and 2 the pauses of concurrent ones.
enum Counter : uint8_t { kUnloaded, kFull, kPauses, kFullEndNs, kPauseEndNs, kStartMs };
constexpr std::array<std::string_view, 6> kNames = {
    "java.cls.unloadedClasses",        "sun.gc.collector.1.invocations",
    "sun.gc.collector.2.invocations",  "sun.gc.collector.1.lastExitTime",
    "sun.gc.collector.2.lastExitTime", "sun.rt.createVmBeginTime"};

}  // namespace

void FreeCounters::Find(TargetMemory& memory, const Layout& layout, uint64_t header) {
  const auto field = [&memory](uint64_t address) { return ValueAt<uint32_t>(memory, address); };
  const uint32_t count = std::min(field(header + layout.counter.count), kMaxCounters);
  if (std::exchange(searched_count_, count) == count) return;
  uint64_t entry = header + field(header + layout.counter.first);
  for (uint32_t i = 0; i < count; ++i, entry += field(entry + layout.counter.length)) {
    const std::string name = CStringAt(memory, entry + field(entry + layout.counter.name));
    const auto* const wanted = std::ranges::find(kNames, name);
    if (wanted == kNames.end()) continue;
    addresses_[wanted - kNames.begin()] = entry + field(entry + layout.counter.data);
  }
}

FreeCounts FreeCounters::Read(TargetMemory& memory, const Layout& layout) {
  const uint64_t header = ValueAt(memory, layout.statics.perf_data);
  if (header == 0) return {};
  Find(memory, layout, header);
  const auto value = [&](Counter counter) {
    return addresses_[counter] != 0 ? ValueAt(memory, addresses_[counter]) : 0;
  };
  // Up to JDK 19 a thread of its own frees code that is out of date, and nothing counts that.
  const uint64_t collections = layout.version >= 20 ? value(kFull) + value(kPauses) : 0;
  return {.are_kept = addresses_[kUnloaded] != 0,
          .methods = value(kUnloaded),
          .code = value(kUnloaded) + collections,
          .last_collection_ms =
              value(kStartMs) + std::max(value(kFullEndNs), value(kPauseEndNs)) / 1'000'000};
}

}  // namespace tracerd::inline runtimes::jvm
