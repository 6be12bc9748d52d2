// Pairs the entries and exits of the function graph tracer, on a bounded stack for each thread.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>
#include <vector>

#include "lib/tracefmt/event_shape.h"

namespace tracerd::inline analysis {

// One ftrace:funcgraph_entry or ftrace:funcgraph_exit row.
struct GraphRecord {
  bool is_exit;
  uint32_t cpu;
  uint32_t tid;
  uint32_t depth;
  uint64_t function;
  uint64_t time_ns;
  // For an exit, as the kernel measured it.
  uint64_t duration_ns;
};

class GraphShape {
 public:
  // Nothing for any other schema.
  static std::optional<GraphShape> Of(const RowSchema& schema);

  GraphRecord Read(const Rows& rows, size_t row) const;

 private:
  bool is_exit_;
  int cpu_, tid_, depth_, function_, call_time_, return_time_;
};

// For the rows of one stream.
class CallNesting {
 public:
  // Each CPU has an idle thread of its own, and they all have tid 0.
  using Thread = uint64_t;
  static Thread ThreadOf(const GraphRecord& record) {
    return record.tid != 0 ? record.tid : (uint64_t{record.cpu} + 1) << 32;
  }

  // A thread that exits leaves its last calls open for good. At this many, all are abandoned.
  static constexpr size_t kMaxOpenCalls = 1'000'000;

  // `on_abandoned` hears of each entry whose exit will never come, innermost first.
  explicit CallNesting(std::function<void(Thread)> on_abandoned = nullptr)
      : on_abandoned_(std::move(on_abandoned)) {}

  void Enter(const GraphRecord& entry);
  // Whether its entry was seen.
  bool Exit(const GraphRecord& exit);
  // After a loss an open call may have ended unseen, and at the end none will.
  void AbandonAll();

  uint64_t entries_without_exit() const { return entries_without_exit_; }
  uint64_t exits_without_entry() const { return exits_without_entry_; }

 private:
  struct Call {
    uint64_t function;
    uint32_t depth;
  };

  void AbandonFrom(uint32_t depth, Thread thread, std::vector<Call>& calls);

  std::function<void(Thread)> on_abandoned_;
  absl::flat_hash_map<Thread, std::vector<Call>> open_;
  size_t open_calls_ = 0;
  uint64_t entries_without_exit_ = 0;
  uint64_t exits_without_entry_ = 0;
};

}  // namespace tracerd::inline analysis
