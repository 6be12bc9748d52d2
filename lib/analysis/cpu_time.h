// What of a stream's samples is CPU time, and how much time a number of cycles is.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <string_view>

#include "lib/stream/consumer.h"

namespace tracerd::inline analysis {

// Also with modifiers or a PMU, as in "cycles:u" and "cpu_core/cycles/", but not a kind of stall.
bool CountsCycles(std::string_view event);

// In the grant of a source of samples, if the daemon is not in the host's pid namespace.
inline constexpr std::string_view kInPidNamespaceProperty = "in_pid_namespace";

// In a schema of samples from which those of idle CPUs have been left out.
inline constexpr std::string_view kBusyOnlyProperty = "busy_only";

// Tells apart the samples of a clock, or of cycles, that were taken on a CPU without a task.
class IdleSamples {
 public:
  enum Kind {
    kNotIdle,
    // The CPU had nothing to do, so this is no CPU time.
    kWaiting,
    // An interrupt is work, such as on network packets, on whichever task it lands.
    kInterrupt,
    // A task outside the daemon's pid namespace, which has the id 0 as the idle task does.
    kOutside,
  };

  // `rows` are of type "sample", and outlive it.
  explicit IdleSamples(const Rows& rows);
  Kind KindOf(size_t row) const;
  // The task's name, or what stands in for that of task 0.
  std::string_view NameOf(size_t row, Kind kind) const;

 private:
  const Rows& rows_;
  const int tid_field_;
  const int comm_field_;
  const int stack_field_;
  const bool samples_time_;
  const bool has_outside_tasks_;
  const bool is_busy_only_;
};

// The speed at which a host's CPUs ran. The number of samples does not give their time: cycles stop
// while a CPU sleeps, and the kernel then shortens the period to keep up the frequency.
class CycleClock {
 public:
  // `probed_hz` is the speed that the daemon measured as the session began, or 0.
  explicit CycleClock(double probed_hz) : probed_per_ns_(probed_hz / 1e9) {}

  // In time order for each CPU.
  void Add(uint64_t cpu, uint64_t tid, uint64_t time_ns, uint64_t cycles);
  // Nothing if there is too little to tell.
  std::optional<double> CyclesPerNs() const;

 private:
  struct Sample {
    uint64_t tid = 0;
    uint64_t time_ns = 0;
    uint64_t cycles = 0;
  };
  // The times from one sample to the next, added up.
  struct Spans {
    uint64_t count = 0;
    double cycles = 0;
    double ns = 0;
  };

  Spans SpansFrom(double least_per_ns) const;

  const double probed_per_ns_;
  absl::flat_hash_map<uint64_t, Sample> last_by_cpu_;
  // By the logarithm of their speed, the fastest first.
  std::map<int, Spans, std::greater<>> spans_;
};

}  // namespace tracerd::inline analysis
