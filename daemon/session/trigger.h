// When a session's triggers save a snapshot, and the thread that saves it.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "lib/base/status.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline session {

// Only Fire is safe from any thread.
class Trigger {
 public:
  // `save` gives the recording's name.
  Trigger(uint64_t session_id, const v1::Snapshots& spec,
          std::function<StatusOr<std::string>()> save);
  ~Trigger() { AwaitSave(); }

  // False if it had fired already, and that snapshot is yet to come.
  bool Fire();
  // kNever unless it has fired.
  uint64_t due_ns() const;
  // Starts to save after `drain`, unless the last snapshot is too recent or is still being saved.
  void Save(const std::function<void()>& drain);
  void AwaitSave();

 private:
  void Report(const StatusOr<std::string>& name) const;

  const uint64_t session_id_;
  const uint64_t interval_ns_;
  const std::function<StatusOr<std::string>()> save_;
  std::atomic<uint64_t> fired_ns_ = 0;
  uint64_t last_saved_ns_ = 0;
  bool logged_ignoring_ = false;
  std::atomic<bool> saving_ = false;
  std::thread thread_;
};

}  // namespace tracerd::inline session
