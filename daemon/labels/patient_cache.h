// A cache of answers that may take for ever to come, as from a directory service or a network file
// system. Each is sought on a thread of its own, and waited for only briefly.
//
// Questions are put in lanes, one at a time in each. Nobody waits for a lane whose answer is
// overdue, so whatever hangs costs one wait, one thread, and the answers of its own lane. Nor
// is a lane waited for more than a tenth of the time, however many slow answers it has.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/host/thread.h"

namespace tracerd::inline labels {

// Thread-safe. It must never be destroyed, since a thread may still be seeking an answer.
template <typename Value>
class PatientCache {
 public:
  using Clock = std::chrono::steady_clock;
  using Seek = std::function<std::optional<Value>()>;

  explicit PatientCache(Clock::duration patience) : patience_(patience) {}

  // Nothing if there is no answer, or none yet.
  std::optional<Value> Get(int64_t lane, const std::string& key, const Seek& seek) {
    std::unique_lock lock(mutex_);
    const Clock::time_point asked = Clock::now();
    while (true) {
      const auto known = answers_.find(key);
      const std::optional<Value> value =
          known == answers_.end() ? std::nullopt : known->second.value;
      if (known != answers_.end() && asked < known->second.expiry) return value;
      if (!overdue_at_.contains(lane) && !Start(lane, key, seek)) return value;
      // An old answer serves while a new one is sought.
      const Clock::time_point overdue = overdue_at_[lane];
      const Clock::time_point start = Clock::now();
      if (value || start >= overdue || start < rested_at_[lane]) return value;
      answered_.wait_until(lock, overdue);
      // A lane that has long been quiet may be waited for twice in full.
      rested_at_[lane] = std::max(rested_at_[lane], start - 2 * kRestPerWait * patience_) +
                         kRestPerWait * (Clock::now() - start);
    }
  }

 private:
  static constexpr size_t kMaxAnswers = 8192;
  static constexpr int kRestPerWait = 10;
  static constexpr size_t kMaxLanes = 64;
  static constexpr std::chrono::seconds kKeepAnswer{60};
  static constexpr std::chrono::seconds kKeepNoAnswer{2};

  struct Answer {
    std::optional<Value> value;
    Clock::time_point expiry;
  };

  bool Start(int64_t lane, const std::string& key, const Seek& seek) {
    const auto work = [this, lane, key, seek] {
      const std::optional<Value> value = seek();
      const std::lock_guard lock(mutex_);
      if (answers_.size() >= kMaxAnswers) answers_.clear();
      Answer& answer = answers_[key];
      // A container's files go before its last rows have been read.
      if (value) answer.value = value;
      answer.expiry = Clock::now() + (answer.value ? kKeepAnswer : kKeepNoAnswer);
      overdue_at_.erase(lane);
      answered_.notify_all();
    };
    // Lanes below 0 are the daemon's own, which users cannot crowd out.
    if (lane >= 0 && overdue_at_.size() >= kMaxLanes) return false;
    if (!StartDetachedThread("names", work).ok()) return false;
    overdue_at_[lane] = Clock::now() + patience_;
    return true;
  }

  const Clock::duration patience_;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::map<std::string, Answer> answers_;
  // For each lane that is busy.
  std::map<int64_t, Clock::time_point> overdue_at_;
  // From when each lane may be waited for again.
  std::map<int64_t, Clock::time_point> rested_at_;
};

}  // namespace tracerd::inline labels
