#include "tests/integration/stress/footprint.h"

#include "tests/integration/stress/stress.h"
#include "tests/rig/sanitizers.h"

namespace tracerd::rig {
namespace {

std::array<uint64_t, 4> MediansOfQuarters(std::vector<uint64_t> samples) {
  std::array<uint64_t, 4> medians{};
  const size_t size = samples.size() / medians.size();
  for (size_t i = 0; i < medians.size(); ++i) {
    const std::span quarter = std::span(samples).subspan(i * size, size);
    std::ranges::sort(quarter);
    medians[i] = quarter[size / 2];
  }
  return medians;
}

}  // namespace

void Footprints::Sample() {
  fds_.samples.push_back(OpenFds(daemon_));
  threads_.samples.push_back(ProcNumber(daemon_, "status", "Threads"));
  memory_.samples.push_back(ProcNumber(daemon_, "status", "RssAnon"));
  helper_fds_.samples.push_back(0);
  helper_memory_.samples.push_back(0);
  for (const pid_t helper : HelpersOf(daemon_)) {
    helper_fds_.samples.back() += OpenFds(helper);
    helper_memory_.samples.back() += ProcNumber(helper, "status", "RssAnon");
  }
}

void Footprints::ExpectLevel() const {
  ASSERT_GE(fds_.samples.size(), 4);
  for (const Series* series : {&fds_, &threads_, &memory_, &helper_fds_, &helper_memory_}) {
    const std::array<uint64_t, 4> medians = MediansOfQuarters(series->samples);
    fmt::print("{:<15} by quarter {:>7}, at most {}\n", series->name, fmt::join(medians, " "),
               std::ranges::max(series->samples));
    // A sanitizer holds freed memory back, and can slow the daemon so much that its cache of open
    // files is still filling at the end.
    if ((series->full_kib != 0 || series == &fds_) && DaemonIsSanitized()) continue;
    if (series->full_kib != 0 && !IsLongForm()) {
      EXPECT_LT(medians[3], series->full_kib) << series->name;
      continue;
    }
    const uint64_t filled = medians[IsLongForm() ? 1 : 2];
    EXPECT_LE(medians[3], filled + filled / 20 + series->noise) << series->name;
  }
}

}  // namespace tracerd::rig
