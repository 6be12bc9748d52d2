#include "daemon/stacks/probe_pages.h"

#include <unistd.h>

#include <bit>

#include "daemon/policy/access.h"
#include "daemon/tasks/mapped_files.h"
#include "lib/base/clock.h"
#include "lib/binary/architecture.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kMaxProcesses = 4096;
constexpr uint64_t kSearchIntervalNs = 1 * kSecond;

// The kernel takes the last page of the address space if that is free, which it is unless the
// stack's place is not randomised. So even a process that has exited is mostly understood.
bool IsLastPage(uint64_t start, uint64_t page_bytes) {
  if (&HostArchitecture() == &kX86_64) return start == (uint64_t{1} << 47) - 2 * page_bytes;
  const uint64_t end = start + page_bytes;
  return std::has_single_bit(end) && end >= uint64_t{1} << 36 && end <= uint64_t{1} << 52;
}

}  // namespace

void ProbePages::Search(const AddressSpace& space, uint64_t address) {
  // A space is empty during an exec.
  if (space.size() == 0 || OffsetOf(space, address)) return;
  if (by_lifetime_.size() >= kMaxProcesses) by_lifetime_.clear();
  Found& found = by_lifetime_[space.lifetime()];
  if (found.start || NowNs() < found.next_search_ns) return;
  found.next_search_ns = NowNs() + kSearchIntervalNs;
  if (!MayTrace(caller_, space.pid()).ok()) return;
  const std::string maps = ReadFile(fmt::format("/proc/{}/maps", space.pid())).value_or("");
  for (const MappingReport& report : ParseProcMaps(maps)) {
    if (report.path == kName) found.start = report.start;
  }
}

std::optional<uint64_t> ProbePages::OffsetOf(const AddressSpace& space, uint64_t address) const {
  const uint64_t page_bytes = getpagesize();
  const uint64_t start = address - address % page_bytes;
  const auto found = by_lifetime_.find(space.lifetime());
  const bool is_in_page = found != by_lifetime_.end() && found->second.start
                              ? found->second.start == start
                              : IsLastPage(start, page_bytes);
  return is_in_page ? std::optional(address - start) : std::nullopt;
}

}  // namespace tracerd::inline stacks
