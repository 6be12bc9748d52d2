// The sessions that are kept on disk: a folder for each, and a thread that writes it. Thread-safe.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "daemon/history/folder.h"
#include "daemon/policy/caller.h"
#include "daemon/store/subscription.h"

namespace tracerd::inline history {

class Histories {
 public:
  explicit Histories(std::string directory) : directory_(std::move(directory)) {}
  // Waits for the writers, so their sessions must have ended.
  ~Histories();

  // These three are for one thread.

  // Lets go of all others, whose sessions must have ended. Their files stay.
  void KeepOnly(const std::vector<std::string>& names);
  // From here on it can be read, even if its session does not start.
  StatusOr<std::shared_ptr<HistoryFolder>> Open(const v1::SessionSpec& spec);
  // After Open. `header` is the first message of the subscription, which has been taken from it.
  Status Record(const std::string& name, SharedMessage header,
                std::unique_ptr<Subscription> subscription, std::function<bool()> is_paused);

  struct Found {
    std::shared_ptr<const HistoryFolder> folder;
    bool publishes_profile = false;
  };
  // An empty name is the host's history.
  StatusOr<Found> Find(const Caller& caller, const std::string& name) const;
  std::vector<std::string> Names(const Caller& caller) const;

  // Reading takes CPU time and memory that no quota counts, so a user reads two windows at a time.
  // Null if `is_cancelled` came first. The turn lasts as long as the result.
  std::shared_ptr<void> AwaitTurn(uid_t user, const std::function<bool()>& is_cancelled);

 private:
  struct Kept {
    std::shared_ptr<HistoryFolder> folder;
    bool publishes_profile = false;
  };

  void AwaitWriter(const std::string& name);

  const std::string directory_;
  std::map<std::string, std::thread> writers_;
  mutable std::mutex mutex_;
  std::map<std::string, Kept> kept_;
  std::map<uid_t, int> readers_;
  std::condition_variable turn_ended_;
};

}  // namespace tracerd::inline history
