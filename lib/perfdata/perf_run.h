// What a perf.data file says about the run that made it: the events, the machine and the build ids.
// A file has these in its header and its last sections; a pipe has them as its first records.
#pragma once

#include <linux/perf_event.h>

#include <map>
#include <optional>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/tracefmt/event_format.h"

namespace tracerd::inline perfdata {

// The sections that are read, by their bits in the header: enum in tools/perf/util/header.h.
enum class PerfFeature : uint64_t {
  kTracingData = 1,
  kBuildIds = 2,
  kHostName = 3,
  kKernelRelease = 4,
  kPerfVersion = 5,
  kArchitecture = 6,
  kCpus = 7,
  kCommandLine = 11,
  kEventNames = 12,
  kStat = 19,
  kSampleTimes = 21,
  kDirectoryFormat = 24,
  kClock = 29,
};

struct RecordedEvent {
  perf_event_attr attr{};
  // Empty if the file does not give it.
  std::string given_name;
};

struct RecordedTracepoint {
  // Such as "sched:sched_switch".
  std::string name;
  EventFormat format;
};

// Whatever the file leaves out is empty or 0.
class PerfRun {
 public:
  static constexpr size_t kMaxEvents = 16384;
  static constexpr size_t kMaxIds = 4 << 20;

  // `attr` may be of any version. `ids` are those that the event's records carry, 8 bytes each.
  Status AddEvent(std::string_view attr, std::string_view ids);
  // Skips a feature that is not needed. Corrupt if it is damaged; what came before that is kept.
  Status AddFeature(PerfFeature feature, std::string_view bytes);
  // One or more records of type PERF_RECORD_HEADER_BUILD_ID, with their headers.
  Status AddBuildIds(std::string_view records);
  void NameEvent(uint64_t id, std::string_view name);

  // An index into `events`.
  std::optional<uint32_t> EventWithId(uint64_t id) const;
  std::string NameOf(const RecordedEvent& event) const;
  // Null unless the event is a tracepoint whose format the file has.
  const RecordedTracepoint* TracepointOf(const RecordedEvent& event) const;
  std::string BuildIdOf(std::string_view path) const;

  std::vector<RecordedEvent> events;
  std::string host_name;
  std::string kernel_release;
  std::string architecture;
  std::string perf_version;
  uint32_t cpus = 0;
  // The threads on which the events were opened; none if that was whole CPUs.
  std::vector<uint32_t> tids;
  std::vector<std::string> command_line;
  absl::flat_hash_map<uint64_t, std::string> kernel_strings;
  uint64_t first_sample_ns = 0;
  uint64_t last_sample_ns = 0;
  // Only with `perf record -k`.
  std::optional<int64_t> wall_offset_ns;
  // When the file was last written, since the Unix epoch; 0 for a pipe.
  uint64_t written_wall_ns = 0;

 private:
  Status AddTracingData(std::string_view bytes);

  absl::flat_hash_map<uint64_t, uint32_t> events_by_id_;
  std::map<uint64_t, RecordedTracepoint> tracepoints_by_id_;
  StringMap<std::string> build_ids_by_path_;
};

}  // namespace tracerd::inline perfdata
