// Answers kLinesRequest, in slices, so that the daemon can unwind between them.
#include <sys/resource.h>

#include "daemon/stacks/helper/handler.h"
#include "daemon/stacks/messages.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

constexpr uint64_t kSliceNs = 10 * kMillisecond;
constexpr size_t kSliceBytes = kMiB;
// A fault maps at least 64 KiB, and 2 MiB where the page cache has large folios.
constexpr int64_t kFaultsBetweenReleases = 128;

// Most of a large file's DWARF is read once, and would otherwise stay resident.
void ReleasePagesIfMany(const Binary& binary) {
  static int64_t faults_at_release = 0;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const int64_t faults = usage.ru_minflt + usage.ru_majflt;
  if (faults - faults_at_release < kFaultsBetweenReleases) return;
  faults_at_release = faults;
  binary.ReleasePages();
}

Status DescribeLines(Binary& binary, WireReader& request, WireWriter& reply) {
  const uint64_t deadline_ns = NowNs() + kSliceNs;
  const bool with_lines = request.Number(1) != 0;
  WireWriter name;
  bool is_full = false;
  for (size_t left = request.Count(); left > 0; --left) {
    const uint64_t offset = request.Number();
    if (is_full) continue;
    const std::optional<uint64_t> address = binary.elf().layout().AddressOf(offset);
    Write(name.Clear(),
          address ? binary.Name(binary.FrameAddressFor(*address), with_lines) : AddressName());
    reply.Text(name.bytes());
    is_full = reply.bytes().size() >= kSliceBytes || NowNs() >= deadline_ns;
    ReleasePagesIfMany(binary);
  }
  return request.Finish();
}

const Registered<HelperHandler> kLines({.name = kLinesRequest, .handle = DescribeLines});

}  // namespace
}  // namespace tracerd::inline stacks
