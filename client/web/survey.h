// What a recording holds, from one pass over it: its time, its gaps, its events and its labels.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "client/web/held_recording.h"
#include "client/web/timeline.h"

namespace tracerd::inline web {

struct Survey {
  struct Stream {
    // Empty unless there are several hosts.
    std::string host;
    v1::Header header;
    WallRange held;
    // Within `held`, and apart from each other.
    std::vector<WallRange> gaps;
    // By pid: the last name of its main thread, or of another if that was never sampled.
    std::map<uint32_t, std::string> process_names;
  };
  struct Event {
    std::string name;
    MetricWords words;
    // From a sample's period to nanoseconds, or 1 for events that stand for no time.
    double scale = 1;
    // The least step in which a busy CPU has enough samples for an even bar.
    uint64_t least_step_ns = 0;
  };

  static StatusOr<Survey> Of(const HeldRecording& recording, const IsAbandoned& is_abandoned);

  // The first stands in for any other. There is at least one.
  const Event& EventNamed(std::string_view name) const;
  // The mean over the hosts, or that of `only_host`.
  uint64_t CoveredNs(WallRange range, std::string_view only_host) const;

  // By index.
  std::map<size_t, Stream> streams;
  WallRange held;
  // The streams end at the present, and their sessions go on.
  bool is_live = false;
  std::vector<Event> events;
  // The label keys that some task has a value for, with whether they tell any two tasks apart.
  std::map<std::string, bool, std::less<>> label_keys;
  std::set<Metric> metrics;
  // The streams' own, and those about what could not be read.
  std::vector<v1::Note> stream_notes;
  std::vector<std::string> notes;
};

// Whether the session takes stacks over time, and so has something for the page.
bool TakesStacks(const v1::SessionSpec& spec);

// The time that a row of samples stands for: a wait's length, or else a moment.
WallRange TimeOfSample(const v1::Header& header, uint64_t time_ns, uint64_t period, bool is_wait);
bool HoldsWaits(const RowSchema& samples);

}  // namespace tracerd::inline web
