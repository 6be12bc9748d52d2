#include "daemon/tasks/target_size.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "daemon/host/proc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline tasks {
namespace {

constexpr absl::Duration kWatchFor = absl::Milliseconds(10);

std::set<pid_t> ThreadsOf(const Target& target) {
  std::set<pid_t> threads;
  for (const pid_t id : target.ids) {
    if (threads.contains(id)) continue;
    for (const pid_t tid : ListThreads(id)) threads.insert(tid);
  }
  return threads;
}

// 0 for a thread that has gone.
uint64_t TurnsOnCpu(pid_t tid) {
  const std::string text = ReadFile(fmt::format("/proc/{}/schedstat", tid)).value_or("");
  const std::vector<std::string_view> words = Words(text);
  return words.size() < 3 ? 0 : ParseInteger<uint64_t>(words[2]).value_or(0);
}

}  // namespace

size_t CountTargetThreads(const Target& target) { return ThreadsOf(target).size(); }

uint64_t MeasureSwitchRate(const Target& target) {
  const uint64_t start_ns = NowNs();
  std::vector<std::pair<pid_t, uint64_t>> before;
  for (const pid_t tid : ThreadsOf(target)) before.emplace_back(tid, TurnsOnCpu(tid));
  absl::SleepFor(kWatchFor);
  const uint64_t elapsed_ns = NowNs() - start_ns;
  uint64_t switches = 0;
  for (const auto& [tid, turns] : before) switches += std::max(TurnsOnCpu(tid), turns) - turns;
  return switches * kSecond / elapsed_ns;
}

}  // namespace tracerd::inline tasks
