// The notes that mark a pause of a session in its events, and how a fold finds their place.
#pragma once

#include <set>
#include <string_view>

#include "tracerd/v1/batch.pb.h"

namespace tracerd::inline stream {

inline constexpr std::string_view kPausedNote = "paused";
inline constexpr std::string_view kResumedNote = "resumed";

// For one stream. A note arrives ahead of the rows around it, so a pause waits here for its turn.
class Pauses {
 public:
  void OnNote(const v1::Note& note) {
    if (note.code() == kPausedNote) times_ns_.insert(note.time_ns());
  }

  // Call it with each row's time, in order. True for the first row after a pause.
  bool EndBefore(uint64_t time_ns) {
    if (times_ns_.empty() || *times_ns_.begin() >= time_ns) return false;
    times_ns_.erase(times_ns_.begin(), times_ns_.lower_bound(time_ns));
    return true;
  }

 private:
  std::set<uint64_t> times_ns_;
};

}  // namespace tracerd::inline stream
