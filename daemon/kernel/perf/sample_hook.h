// Lets BPF programs add to a reader's samples what the kernel's own copy lacks. A program runs just
// before the sample is taken, and writes a record into the same ring, where the reader joins the
// two.
//
// A sampling event must have its program before any child inherits it. So it gets a small one,
// which passes on to whatever SetProgram gives later. A tracepoint's or a uprobe's program belongs
// to the trace event, and can be attached at any time.
//
// Such a program makes a tracepoint lose the hits that interrupt another program, for every tool.
// A system call never does. Any other tracepoint gets a raw program, which has no such effect, but
// runs just after the sample.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/synchronization/mutex.h>

#include <array>
#include <memory>
#include <optional>

#include "daemon/kernel/perf/perf_open.h"
#include "daemon/kernel/perf/perf_ring.h"

struct sample_hook_bpf;

namespace tracerd::inline perf {

struct PerfEventRequest;

class SampleHook : public std::enable_shared_from_this<SampleHook> {
 public:
  // Each takes a type of program of its own.
  enum Place { kSamplingEvent, kSystemCall, kUprobe, kTracepoint, kRawSystemCall, kPlaces };

  // Sets `hook`, and perhaps `program`, in those of the events that take user stacks. Null if none
  // does. The events must have been through PrepareEvents.
  static std::shared_ptr<SampleHook> Create(std::vector<PerfEventRequest>& events);
  ~SampleHook();

  // Why no program runs, if that is so. The samples are then as the kernel takes them.
  const Status& failure() const { return failure_; }
  // Nothing for an event that can have no program, or needs none.
  static std::optional<Place> PlaceOf(const PerfEventRequest& event);
  bool Serves(Place place) const { return places_[place]; }
  // Also serves the programs of bpf/syscalls.bpf.c, given their array for the next program and
  // their ring. Keeps both open. A hook that serves nothing else can be default-constructed.
  Status ServeRawSystemCalls(int next_program, int ring);
  int call_ring_fd() const { return call_ring_.get(); }
  // The map through which a program writes to the current CPU's ring; -1 without perf events.
  int outputs_fd() const;
  // Runs the program before each sample of such a place from now on. It must return 1.
  // Thread-safe.
  Status SetProgram(Place place, Fd program);

  // The rest is for the reader.
  // From now on, a uprobe's program goes in this array of programs, whose owner calls it.
  Status PassUprobeProgramTo(int array);
  void OpenOutput(uint32_t cpu, const PerfRing& ring);
  bool IsOutput(uint32_t cpu, uint64_t id) const { return cpu < ids_.size() && ids_[cpu] == id; }
  const perf_event_attr& output_attr() const { return output_attr_; }
  // Call now and then. Returns whether the kernel may be dropping samples around other tools' BPF
  // programs, and they cannot be counted.
  bool WatchForDrops(bool is_behind_filter);
  // How many have been counted on this CPU since the last call.
  uint64_t TakeDropped(uint32_t cpu);
  // Says that a trace event has been opened there. The result keeps its program attached, so drop
  // it when the event is closed.
  std::shared_ptr<void> Offer(const PerfEventRequest& event, uint32_t set, PerfPlace where);

 private:
  // A trace event's id, and the UprobeSet that opened it.
  using TraceEvent = std::pair<uint64_t, uint32_t>;

  struct Offered {
    Place place;
    // Without its group.
    std::string name;
    // What holds the program: for kTracepoint a link, and otherwise an event.
    Fd holder;
  };

  Status Attach(Offered& offered) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status Load(bool copies_stacks);

  sample_hook_bpf* object_ = nullptr;
  Fd after_call_, call_ring_;
  Status failure_;
  std::array<bool, kPlaces> places_{};
  // A clock that leaves out a mode still counts in it, and takes no samples there.
  bool skips_periods_ = false;
  uint32_t harmless_programs_up_to_ = 0;
  perf_event_attr output_attr_{};
  // Of each CPU's output event.
  std::vector<uint64_t> ids_;

  absl::Mutex mutex_;
  Fd uprobe_array_ ABSL_GUARDED_BY(mutex_);
  std::array<Fd, kPlaces> programs_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<TraceEvent, Offered> offered_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::inline perf
