#include "lib/perf/generic_events.h"

#include <fmt/format.h>
#include <linux/perf_event.h>

#include <span>

#include "lib/base/text.h"

namespace tracerd::inline perf_records {
namespace {

struct Named {
  const char* name;
  uint64_t config;
  const char* description;
  const char* alias = "";
};

constexpr Named kHardware[] = {
    {"cycles", PERF_COUNT_HW_CPU_CYCLES, "CPU cycles", "cpu-cycles"},
    {"instructions", PERF_COUNT_HW_INSTRUCTIONS, "instructions retired"},
    {"cache-references", PERF_COUNT_HW_CACHE_REFERENCES, "cache accesses, usually last-level"},
    {"cache-misses", PERF_COUNT_HW_CACHE_MISSES, "cache misses, usually last-level"},
    {"branches", PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "branches retired", "branch-instructions"},
    {"branch-misses", PERF_COUNT_HW_BRANCH_MISSES, "mispredicted branches"},
    {"bus-cycles", PERF_COUNT_HW_BUS_CYCLES, "bus cycles"},
    {"stalled-cycles-frontend", PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
     "cycles stalled in fetch and decode", "idle-cycles-frontend"},
    {"stalled-cycles-backend", PERF_COUNT_HW_STALLED_CYCLES_BACKEND, "cycles stalled in execution",
     "idle-cycles-backend"},
    {"ref-cycles", PERF_COUNT_HW_REF_CPU_CYCLES, "cycles at the CPU's nominal frequency"},
};

constexpr Named kSoftware[] = {
    {"cpu-clock", PERF_COUNT_SW_CPU_CLOCK, "nanoseconds on a CPU, by that CPU's timer"},
    {"task-clock", PERF_COUNT_SW_TASK_CLOCK, "nanoseconds for which the tasks ran"},
    {"page-faults", PERF_COUNT_SW_PAGE_FAULTS, "page faults", "faults"},
    {"context-switches", PERF_COUNT_SW_CONTEXT_SWITCHES, "switches away from a task", "cs"},
    {"cpu-migrations", PERF_COUNT_SW_CPU_MIGRATIONS, "moves to another CPU", "migrations"},
    {"minor-faults", PERF_COUNT_SW_PAGE_FAULTS_MIN, "page faults served from memory"},
    {"major-faults", PERF_COUNT_SW_PAGE_FAULTS_MAJ, "page faults that waited for I/O"},
    {"alignment-faults", PERF_COUNT_SW_ALIGNMENT_FAULTS, "unaligned accesses the kernel fixed up"},
    {"emulation-faults", PERF_COUNT_SW_EMULATION_FAULTS, "instructions that the kernel emulated"},
    {"dummy", PERF_COUNT_SW_DUMMY, "nothing: a placeholder"},
    {"cgroup-switches", PERF_COUNT_SW_CGROUP_SWITCHES, "switches to a task of another cgroup"},
};

constexpr std::pair<std::string_view, std::string_view> kArmEvents[] = {
    {"cycles", "cpu_cycles"},
    {"instructions", "inst_retired"},
    {"cache-references", "l1d_cache"},
    {"cache-misses", "l1d_cache_refill"},
    {"branches", "br_retired"},
    {"branch-misses", "br_mis_pred"},
    {"bus-cycles", "bus_cycles"},
    {"stalled-cycles-frontend", "stall_frontend"},
    {"stalled-cycles-backend", "stall_backend"},
    {"L1-dcache-loads", "l1d_cache"},
    {"L1-dcache-load-misses", "l1d_cache_refill"},
    {"L1-icache-loads", "l1i_cache"},
    {"L1-icache-load-misses", "l1i_cache_refill"},
    {"LLC-loads", "ll_cache_rd"},
    {"LLC-load-misses", "ll_cache_miss_rd"},
    {"dTLB-loads", "l1d_tlb"},
    {"dTLB-load-misses", "l1d_tlb_refill"},
    {"iTLB-loads", "l1i_tlb"},
    {"iTLB-load-misses", "l1i_tlb_refill"},
    {"branch-loads", "br_pred"},
    {"branch-load-misses", "br_mis_pred"},
};

// One part of a cache event's name. Its position in its table is the kernel's number for it.
struct CachePart {
  // Separated by spaces. The first is the usual one.
  std::string_view spellings;
  std::string_view words;
  // For a cache, the operations that it has: read, write and prefetch.
  std::string_view operations;
};

constexpr CachePart kCaches[] = {
    {"L1-dcache l1-d l1d L1-data", "level 1 data cache", "rwp"},
    {"L1-icache l1-i l1i L1-instruction", "level 1 instruction cache", "r-p"},
    {"LLC L2", "last-level cache", "rwp"},
    {"dTLB d-tlb Data-TLB", "data TLB", "rwp"},
    {"iTLB i-tlb Instruction-TLB", "instruction TLB", "r--"},
    {"branch bpu btb bpc", "branch predictor", "r--"},
    {"node", "local NUMA node", "rwp"},
};
constexpr CachePart kOperations[] = {
    {"load loads read", "loads"},
    {"store stores write", "stores"},
    {"prefetch prefetches speculative-read speculative-load", "prefetches"},
};
constexpr CachePart kResults[] = {{"refs Reference ops access"}, {"misses miss"}};

constexpr uint64_t CacheConfig(uint64_t cache, uint64_t operation, uint64_t result) {
  return cache | operation << 8 | result << 16;
}

// Removes one of the parts from the front of `name`, with the dash after it.
std::optional<uint64_t> TakePart(std::string_view& name, std::span<const CachePart> parts) {
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const std::string_view spelling : Words(parts[i].spellings)) {
      if (Lowercase(name.substr(0, spelling.size())) != Lowercase(spelling)) continue;
      const std::string_view rest = name.substr(spelling.size());
      if (!rest.empty() && (rest.front() != '-' || rest.size() == 1)) continue;
      name = rest.substr(rest.empty() ? 0 : 1);
      return i;
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> ParseCacheEvent(std::string_view name) {
  const auto cache = TakePart(name, kCaches);
  if (!cache) return std::nullopt;
  auto operation = TakePart(name, kOperations);
  const auto result = TakePart(name, kResults);
  if (!operation) operation = TakePart(name, kOperations);
  if (!name.empty()) return std::nullopt;
  return CacheConfig(*cache, operation.value_or(0), result.value_or(0));
}

std::vector<GenericEvent> MakeGenericEvents() {
  std::vector<GenericEvent> events;
  for (const Named& event : kHardware) {
    events.push_back(
        {event.name, PERF_TYPE_HARDWARE, event.config, event.description, event.alias});
  }
  for (const Named& event : kSoftware) {
    events.push_back(
        {event.name, PERF_TYPE_SOFTWARE, event.config, event.description, event.alias});
  }
  for (size_t c = 0; c < std::size(kCaches); ++c) {
    const std::string_view cache = Words(kCaches[c].spellings).front();
    for (size_t o = 0; o < std::size(kOperations); ++o) {
      if (kCaches[c].operations[o] == '-') continue;
      const CachePart& operation = kOperations[o];
      events.push_back({fmt::format("{}-{}", cache, operation.words), PERF_TYPE_HW_CACHE,
                        CacheConfig(c, o, PERF_COUNT_HW_CACHE_RESULT_ACCESS),
                        fmt::format("{}: {}", kCaches[c].words, operation.words)});
      events.push_back({fmt::format("{}-{}-misses", cache, Words(operation.spellings).front()),
                        PERF_TYPE_HW_CACHE, CacheConfig(c, o, PERF_COUNT_HW_CACHE_RESULT_MISS),
                        fmt::format("{}: {} that missed", kCaches[c].words, operation.words)});
    }
  }
  return events;
}

}  // namespace

const std::vector<GenericEvent>& GenericEvents() {
  static const auto* const events = new std::vector<GenericEvent>(MakeGenericEvents());
  return *events;
}

const GenericEvent* FindGenericEvent(std::string_view name) {
  for (const GenericEvent& event : GenericEvents()) {
    if (event.name == name || (!name.empty() && event.alias == name)) return &event;
  }
  const auto config = ParseCacheEvent(name);
  for (const GenericEvent& event : GenericEvents()) {
    if (event.type == PERF_TYPE_HW_CACHE && event.config == config) return &event;
  }
  return nullptr;
}

std::string ArmEventName(const GenericEvent& event) {
  for (const auto& [generic, arm] : kArmEvents) {
    if (generic == event.name) return std::string(arm);
  }
  return "";
}

}  // namespace tracerd::inline perf_records
