// Serves `syscalls:*` events from a SyscallReader, where the kernel's own tracepoints fall short:
// they never fire for a 32-bit program, they give a path only as an address or cut short, and
// through perf each takes an fd for every thread and CPU. It makes the records that the tracepoints
// would, so that they are filtered and decoded alike.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "daemon/kernel/events/event_selection.h"
#include "daemon/kernel/syscalls/syscall_reader.h"
#include "lib/spec/trace_options.h"
#include "lib/tracefmt/filter.h"

namespace tracerd::inline kernel_events {

class SyscallEventSink {
 public:
  virtual ~SyscallEventSink() = default;

  // As for a SyscallSink.
  virtual bool CatchUp(uint64_t /*time_ns*/) { return true; }
  // The event has passed its filter. The type in `sample.raw` says which event it is.
  virtual void OnSyscallEvent(const PerfSample& sample, const Task& task) = 0;
  virtual void OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) = 0;
  virtual void OnNote(std::string_view code, std::string_view text) = 0;
};

class SyscallEvents final : private SyscallSink {
 public:
  // Whether the other events go through perf, or through a tracefs instance.
  enum Others { kPerf, kTracefs };

  // Null if it has nothing to add. It sets `by_bpf` in the events that it serves whole, and adds
  // fields for their paths. The others still need their tracepoints, for native calls.
  static StatusOr<std::unique_ptr<SyscallEvents>> Open(const SourceContext& context,
                                                       const TraceOptions& options, Others others,
                                                       std::vector<SelectedEvent>& events);

  // Call it before any other method.
  void SetSink(SyscallEventSink& sink) { sink_ = &sink; }
  // As for a SyscallReader.
  StatusOr<std::shared_ptr<SampleHook>> Join(std::shared_ptr<SampleHook> hook) const {
    return reader_->Join(std::move(hook));
  }
  Status Start() { return reader_->Start(); }
  void AddWakeups(std::vector<int>& fds) const { reader_->AddWakeups(fds); }
  uint64_t Collect(uint64_t now_ns) { return reader_->Collect(now_ns); }
  void PassOn(uint64_t time_ns) { reader_->PassOn(time_ns, *this); }
  uint64_t Settle(uint64_t time_ns) { return reader_->Settle(time_ns, *this); }
  void Stop() { reader_->Stop(); }
  uint64_t watermark_ns() const { return reader_->watermark_ns(); }
  uint64_t filtered_out() const { return filtered_out_; }

 private:
  // How the calls of one slot become one event.
  struct Route {
    struct Value {
      uint32_t offset;
      SyscallArgument argument;
    };
    struct Text {
      uint32_t offset;
      syscall_capture capture;
    };
    uint16_t type = 0;
    int32_t native_number = 0;
    uint32_t fixed_size = 0;
    std::optional<uint32_t> number_offset, result_offset;
    std::vector<Value> values;
    std::vector<Text> texts;
    Filter filter;
  };

  SyscallEvents() = default;
  static Route MakeRoute(const EventFormat& format, const Syscall& native, const Syscall& call);
  void AddRoutes(const SelectedEvent& event, const Syscall& native, SyscallRequest& request);
  void MakeRecord(const Route& route, const SyscallRecord& record);

  bool CatchUp(uint64_t time_ns) override { return sink_->CatchUp(time_ns); }
  void OnSyscall(const SyscallRecord& record) override;
  void OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) override;
  void OnNote(std::string_view code, std::string_view text) override { sink_->OnNote(code, text); }

  SyscallEventSink* sink_ = nullptr;
  std::unique_ptr<SyscallReader> reader_;
  // By slot: the entry's route, and the exit's.
  std::vector<std::array<std::unique_ptr<Route>, 2>> routes_{SYSCALL_SLOTS};
  // If set, only these threads are wanted.
  std::optional<absl::flat_hash_set<pid_t>> threads_;
  Task task_;
  std::string raw_;
  bool has_filters_ = false;
  bool noted_unfiltered_loss_ = false;
  uint64_t filtered_out_ = 0;
};

}  // namespace tracerd::inline kernel_events
