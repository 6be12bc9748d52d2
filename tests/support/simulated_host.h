// Plays the host's session into a real HistoryWriter, on a clock of its own:
//
//   SimulatedHost host(folder, kSomeMonday);
//   host.Sample(task, host.Stack({{"parse"}, {"main"}}));
//   host.Step();
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/history/host_session.h"
#include "daemon/history/writer.h"
#include "lib/stream/batch_builder.h"

namespace tracerd::rig {

struct SimulatedTask {
  // In "/system.slice/UNIT". Only root's has no owner.
  SimulatedTask(uint32_t id, std::string name, const std::string& unit, uid_t uid = 0);

  uint32_t pid;
  std::string comm;
  std::shared_ptr<v1::TaskLabels> labels = std::make_shared<v1::TaskLabels>();
};

struct SimulatedFrame {
  std::string function;
  // "[kernel]" is the kernel.
  std::string module = "/bin/app";
  uint32_t line = 0;
};

class SimulatedHost {
 public:
  static constexpr uint64_t kPeriodNs = kSecond / 19;

  SimulatedHost(HistoryFolder& folder, uint64_t wall_ns);

  // Leaf first. The id lasts while segment() stays the same.
  uint32_t Stack(std::span<const SimulatedFrame> frames);
  // One frame of generated code, which has no name until NameLate gives it one.
  uint32_t JitStack(uint64_t address);
  void NameLate(uint64_t address, const std::string& function);
  uint64_t segment() const { return builders_[kSamplesSource].segment(); }

  // These happen in the step that is next, `after_ns` into it.
  void Sample(const SimulatedTask& task, uint32_t stack, uint64_t after_ns = 0,
              uint32_t thread = 0);
  void Exec(const SimulatedTask& task, const std::string& path);
  void OomKill(const SimulatedTask& task, const std::string& sender);
  // The accounts of the task and of its unit, over that step. The task lives until then.
  void Use(const SimulatedTask& task, uint64_t cpu_ns, uint64_t runqueue_ns, uint64_t memory_bytes);

  void Step(uint64_t ns = kSyncPeriodNs);
  void SetClock(uint64_t wall_ns) { wall_offset_ns_ = static_cast<int64_t>(wall_ns - now_ns_); }
  void SetPaused(bool paused) { paused_ = paused; }
  // Samples stay on their way to the writer, while the other sources go on.
  void HoldSamples(bool holds) { holds_samples_ = holds; }
  uint64_t wall_ns() const { return now_ns_ + wall_offset_ns_; }

 private:
  uint64_t* AddRow(HostSource source, BatchBuilder::TableId table, const SimulatedTask& task,
                   uint64_t after_ns, std::initializer_list<uint64_t> cells);
  uint32_t JitFrame(uint64_t address, const std::string& function);
  void FlushAllButUsage(uint64_t watermark_ns);
  void Send(const v1::StreamMessage& message);

  struct Reading {
    const SimulatedTask* task;
    uint64_t cpu_ns, runqueue_ns, memory_bytes;
  };

  HistoryWriter writer_;
  uint64_t now_ns_ = 100 * kSecond;
  // The writer is given a step's rows when the step is over.
  uint64_t step_end_ns_ = now_ns_;
  int64_t wall_offset_ns_ = 0;
  bool paused_ = false;
  bool holds_samples_ = false;
  std::deque<BatchBuilder> builders_;
  std::vector<Reading> readings_;
};

}  // namespace tracerd::rig
