// The labels that each process of a session's target has had, over time. It learns of them from a
// TaskJournal, and from /proc. Thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "daemon/labels/origin.h"
#include "daemon/labels/selector.h"
#include "daemon/labels/task_journal.h"
#include "lib/stream/task_labels.h"

namespace tracerd::inline labels {

class LabelBook {
 public:
  // Keeps references to its arguments. Without a `selector`, every process is selected.
  LabelBook(const Caller& caller, const Target& target, const Selector* selector)
      : caller_(caller), target_(target), selector_(selector) {}

  // Before all else: labels are to have their `origin`, for a history on disk.
  void KeepOrigins() { origins_.emplace(); }
  // Call it before the sources start. If it fails, or without it, all comes from /proc as rows are
  // labelled, and a process that has gone by then is taken to be like the target.
  Status StartJournal(Quotas& quotas);
  void StopJournal();
  // Ready when CatchUp is needed; -1 without a journal.
  int fd() const { return fd_; }
  void CatchUp();

  LabelSpan Find(pid_t pid, uint64_t time_ns);

  // Whether Find has come upon a selected process.
  bool has_selected_any() const { return has_selected_any_; }
  bool has_missed_changes() const { return has_missed_changes_; }

 private:
  struct Period {
    uint64_t since_ns = 0;
    ProcessFacts facts;
  };
  struct History {
    // In time order. Empty if the process had gone before anything was known of it.
    std::vector<Period> periods;
    // When the last period's facts were last seen to hold.
    uint64_t confirmed_ns = 0;
    uint64_t looked_ns = 0;
    uint64_t exit_ns = 0;
    OwnerWatch owner_watch;
  };
  struct Named {
    std::shared_ptr<const v1::TaskLabels> labels;
    bool place_is_selected = false;
    uint64_t expiry_ns = 0;
  };

  void ReadJournal();
  void Take(TaskJournal::Entry entry);
  static void Add(History& history, uint64_t since_ns, ProcessFacts facts);
  static void Disown(History& history);
  bool NeedsNames() const { return origins_ || (selector_ && selector_->is_by_name()); }
  std::vector<pid_t> LineFrom(pid_t pid) const;
  void AddOrigin(const History& history, TaskJournal::Entry& entry) const;
  void LookAtOrigin(pid_t pid, History& history, ProcessFacts& facts) const;
  void LookAtProc(pid_t pid, History& history);
  void MarkExited(pid_t pid, History& history, uint64_t time_ns);
  void Forget();
  static void ForgetUntil(History& history, uint64_t time_ns);
  const Named& NamesOf(const ProcessFacts& facts);

  const Caller& caller_;
  const Target& target_;
  const Selector* const selector_;
  int fd_ = -1;
  std::atomic<bool> has_selected_any_ = false;
  std::atomic<bool> has_missed_changes_ = false;

  std::mutex mutex_;
  std::unique_ptr<TaskJournal> journal_;
  // Every change before this time is known.
  uint64_t caught_up_ns_ = 0;
  absl::flat_hash_map<pid_t, History> processes_;
  // As (exit time, pid), oldest first.
  std::deque<std::pair<uint64_t, pid_t>> exited_;
  size_t sweep_at_ = 4096;
  std::optional<ProcessFacts> like_target_;
  std::optional<OriginLabels> origins_;
  absl::flat_hash_map<std::pair<uid_t, std::string>, Named> named_;
};

}  // namespace tracerd::inline labels
