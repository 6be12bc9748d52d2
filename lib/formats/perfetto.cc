#include "lib/formats/perfetto.h"

#include <absl/container/flat_hash_set.h>

#include "lib/analysis/call_nesting.h"
#include "lib/base/text.h"
#include "lib/formats/proto_writer.h"
#include "lib/stream/pauses.h"
#include "lib/tracefmt/pointer_formats.h"

namespace tracerd::inline formats {
namespace {

// Field numbers, from protos/perfetto/trace in Perfetto's sources.
namespace packet {
enum {
  kInTrace = 1,
  kFtraceEvents = 1,
  kProcessTree = 2,
  kTimestamp = 8,
  kSequenceId = 10,
  kTrackEvent = 11,
  kSystemInfo = 45,
  kTrackDescriptor = 60,
  kMachineId = 98,
};
}
namespace bundle {
enum { kCpu = 1, kEvent = 2, kLostEvents = 3 };
}
namespace event {
enum { kTimestamp = 1, kTid = 2, kSwitch = 4, kWakeup = 17, kWaking = 20, kGeneric = 327 };
}
namespace sched_switch {
enum { kPreviousTid = 2, kPreviousState = 4, kNextTid = 6, kSleeping = 1 };
}
namespace generic {
enum { kEventName = 1, kField = 2, kName = 1, kText = 3, kSigned = 4, kUnsigned = 5 };
}
namespace tree {
enum { kProcess = 1, kThread = 2, kId = 1, kName = 2, kTgid = 3, kCommandLine = 3 };
}
namespace track {
enum { kUuid = 1, kName = 2, kThread = 4, kPid = 1, kTid = 2 };
}
namespace slice {
enum { kType = 9, kTrack = 11, kName = 23, kBegin = 1, kEnd = 2 };
}
namespace utsname {
enum { kInSystemInfo = 1, kSystem = 1, kRelease = 3, kMachine = 4 };
}

constexpr size_t kBundleBytes = size_t{32} << 10;
// Forgetting a thread loses nothing: it is described again when it next appears.
constexpr size_t kMaxKnownThreads = 200'000;
// As many as Linux can have.
constexpr size_t kMaxCpus = 8192;

// How the rows of one schema are written.
struct EventPlan {
  explicit EventPlan(const RowSchema& schema) : shape(schema), graph(GraphShape::Of(schema)) {
    // The names are in the order of their field numbers.
    const auto as_known = [&](uint32_t number, std::string_view names) {
      payload = number;
      for (const std::string_view name : Words(names)) columns.push_back(schema.OwnField(name));
    };
    static constexpr std::string_view kWakeFields = "comm pid prio success target_cpu";
    if (schema.name() == "sched:sched_switch") {
      as_known(event::kSwitch,
               "prev_comm prev_pid prev_prio prev_state next_comm next_pid next_prio");
    }
    if (schema.name() == "sched:sched_waking") as_known(event::kWaking, kWakeFields);
    if (schema.name() == "sched:sched_wakeup") as_known(event::kWakeup, kWakeFields);
    if (schema.name() == "sched:sched_wakeup_new") as_known(event::kWaking, kWakeFields);
    if (schema.name() == "sched:sched_waking" || payload == event::kWakeup)
      woken = schema.OwnField("pid");
    fields = shape.fields;
    for (const int stack : {shape.stack, shape.user_stack}) {
      if (stack != kNoField) fields.emplace_back(schema, stack);
    }
  }

  EventShape shape;
  std::optional<GraphShape> graph;
  uint32_t payload = event::kGeneric;
  std::vector<int> columns;
  // For the two events that one wake-up may give: the column of the thread's id.
  int woken = kNoField;
  std::vector<RowField> fields;
};

ProtoWriter KnownPayload(const EventPlan& plan, const Rows& rows, size_t row) {
  ProtoWriter payload;
  for (size_t i = 0; i < plan.columns.size(); ++i) {
    const int column = plan.columns[i];
    if (column == kNoField) continue;
    rows.schema.proto().fields(column).type() == v1::Field::STRING
        ? payload.Bytes(i + 1, Printable(rows.text(row, column)))
        : payload.Number(i + 1, rows.value(row, column));
  }
  return payload;
}

ProtoWriter GenericPayload(const EventPlan& plan, const Rows& rows, size_t row) {
  ProtoWriter payload;
  payload.Bytes(generic::kEventName, rows.schema.name());
  for (const RowField& field : plan.fields) {
    ProtoWriter value;
    value.Bytes(generic::kName, field.name);
    if (field.type == v1::Field::SIGNED || field.type == v1::Field::UNSIGNED) {
      value.Number(field.type == v1::Field::SIGNED ? generic::kSigned : generic::kUnsigned,
                   field.Value(rows, row));
    } else {
      std::string text;
      AppendFieldText(text, field, rows.segment, field.Value(rows, row));
      value.Bytes(generic::kText, Printable(text));
    }
    payload.Message(generic::kField, value);
  }
  return payload;
}

// One stream's part of the trace. Perfetto sorts by time, so packets need not be in order.
class Machine {
 public:
  Machine(Output& out, const StreamInfo& stream, int64_t shift_ns)
      : out_(out),
        index_(stream.index),
        shift_ns_(shift_ns),
        nesting_([this](CallNesting::Thread thread) { WriteSliceEnd(thread, last_ns_); }) {
    // How Perfetto reads sched_switch's prev_state depends on the release.
    const v1::Host& host = stream.header.host();
    ProtoWriter name;
    name.Bytes(utsname::kSystem, "Linux").Bytes(utsname::kRelease, host.kernel());
    name.Bytes(utsname::kMachine, host.architecture());
    WritePacket(packet::kSystemInfo, ProtoWriter().Message(utsname::kInSystemInfo, name));
  }

  void Add(const EventPlan& plan, const Rows& rows, size_t row) {
    if (pauses_.EndBefore(rows.time_ns(row))) EndSlices();
    last_ns_ = rows.time_ns(row);
    ForgetIfFull();
    const uint32_t tid = rows.value(row, plan.shape.tid);
    const uint32_t pid = rows.value(row, plan.shape.pid);
    NameThread(pid, tid, rows.text(row, plan.shape.comm));
    if (plan.graph) return AddCall(plan.graph->Read(rows, row), pid, rows.segment);

    ProtoWriter record;
    record.Number(event::kTimestamp, last_ns_ + shift_ns_).Number(event::kTid, tid);
    record.Message(PayloadOf(plan, rows, row), plan.payload == event::kGeneric
                                                   ? GenericPayload(plan, rows, row)
                                                   : KnownPayload(plan, rows, row));
    const uint32_t cpu = rows.value(row, plan.shape.cpu);
    if (plan.payload == event::kSwitch)
      running_[cpu] = rows.value(row, plan.columns[sched_switch::kNextTid - 1]);
    if (bundles_[cpu].Message(bundle::kEvent, record).bytes().size() >= kBundleBytes) {
      WriteBundle(cpu);
    }
  }

  void AddLoss(const v1::Loss& loss) {
    nesting_.AbandonAll();
    ForgetIfFull();
    // The flag stands for a loss before the bundle's first event.
    WriteBundle(loss.cpu());
    bundles_[loss.cpu()].Number(bundle::kLostEvents, 1);
  }

  void AddNote(const v1::Note& note) { pauses_.OnNote(note); }

  void Finish() {
    nesting_.AbandonAll();
    for (const auto& [cpu, events] : bundles_) WriteBundle(cpu);
  }

 private:
  void ForgetIfFull() {
    if (threads_.size() >= kMaxKnownThreads) threads_.clear();
    if (tracks_.size() >= kMaxKnownThreads) tracks_.clear();
    if (waking_.size() >= kMaxKnownThreads) waking_.clear();
    if (bundles_.size() <= kMaxCpus) return;
    for (const auto& [cpu, events] : bundles_) WriteBundle(cpu);
    bundles_.clear();
    running_.clear();
  }

  // At the last event before a pause. Only a switch ends a thread's slice on a CPU in Perfetto.
  void EndSlices() {
    nesting_.AbandonAll();
    for (const auto& [cpu, tid] : std::exchange(running_, {})) {
      if (tid == 0) continue;
      ProtoWriter to_idle;
      to_idle.Number(sched_switch::kPreviousTid, tid)
          .Number(sched_switch::kPreviousState, sched_switch::kSleeping)
          .Number(sched_switch::kNextTid, 0);
      ProtoWriter record;
      record.Number(event::kTimestamp, last_ns_ + shift_ns_).Number(event::kTid, tid);
      bundles_[cpu].Message(bundle::kEvent, record.Message(event::kSwitch, to_idle));
    }
  }

  // Perfetto makes a thread runnable only at sched_waking, so a sched_wakeup that follows none
  // stands in for it.
  uint32_t PayloadOf(const EventPlan& plan, const Rows& rows, size_t row) {
    if (plan.woken == kNoField) return plan.payload;
    const uint32_t tid = rows.value(row, plan.woken);
    if (plan.payload == event::kWaking) {
      waking_.insert(tid);
      return event::kWaking;
    }
    return waking_.erase(tid) != 0 ? event::kWakeup : event::kWaking;
  }

  void WritePacket(uint32_t field, const ProtoWriter& content,
                   std::optional<uint64_t> time_ns = std::nullopt) {
    ProtoWriter fields;
    if (time_ns) fields.Number(packet::kTimestamp, *time_ns + shift_ns_);
    fields.Number(packet::kSequenceId, index_ + 1);
    if (index_ != 0) fields.Number(packet::kMachineId, index_);
    out_.Append(ProtoWriter().Message(packet::kInTrace, fields.Message(field, content)).bytes());
  }

  void WriteBundle(uint32_t cpu) {
    ProtoWriter events = std::exchange(bundles_[cpu], {});
    if (!events.bytes().empty())
      WritePacket(packet::kFtraceEvents, events.Number(bundle::kCpu, cpu));
  }

  void NameThread(uint32_t pid, uint32_t tid, std::string_view comm) {
    if (tid == 0 || pid == 0) return;
    auto& [known_pid, known_comm] = threads_[tid];
    if (known_pid == pid && known_comm == comm) return;
    known_pid = pid;
    known_comm = comm;
    const std::string name = Printable(comm);
    ProtoWriter tasks;
    if (pid == tid) {
      tasks.Message(tree::kProcess,
                    ProtoWriter().Number(tree::kId, pid).Bytes(tree::kCommandLine, name));
    }
    tasks.Message(
        tree::kThread,
        ProtoWriter().Number(tree::kId, tid).Bytes(tree::kName, name).Number(tree::kTgid, pid));
    WritePacket(packet::kProcessTree, tasks, last_ns_);
  }

  uint64_t TrackOf(CallNesting::Thread thread) const { return thread + (uint64_t{index_} << 52); }

  void AddCall(const GraphRecord& record, uint32_t pid, const Segment& segment) {
    const CallNesting::Thread thread = CallNesting::ThreadOf(record);
    if (tracks_.insert(thread).second) {
      ProtoWriter descriptor;
      descriptor.Number(track::kUuid, TrackOf(thread));
      if (record.tid == 0) {
        descriptor.Bytes(track::kName, fmt::format("swapper/{}", record.cpu));
      } else {
        ProtoWriter ids;
        ids.Number(track::kPid, pid != 0 ? pid : record.tid).Number(track::kTid, record.tid);
        descriptor.Message(track::kThread, ids);
      }
      WritePacket(packet::kTrackDescriptor, descriptor);
    }
    if (!record.is_exit) nesting_.Enter(record);
    if (!record.is_exit || !nesting_.Exit(record)) {
      // An exit alone still says when its call began.
      std::string name;
      AppendAddress(name, {.extension = "s"}, segment, record.function);
      ProtoWriter begin;
      begin.Number(slice::kType, slice::kBegin).Number(slice::kTrack, TrackOf(thread));
      WritePacket(packet::kTrackEvent, begin.Bytes(slice::kName, name),
                  record.time_ns - std::min(record.duration_ns, record.time_ns));
    }
    if (record.is_exit) WriteSliceEnd(thread, record.time_ns);
  }

  void WriteSliceEnd(CallNesting::Thread thread, uint64_t time_ns) {
    ProtoWriter end;
    end.Number(slice::kType, slice::kEnd).Number(slice::kTrack, TrackOf(thread));
    WritePacket(packet::kTrackEvent, end, time_ns);
  }

  Output& out_;
  size_t index_;
  // To the first host's clock.
  uint64_t shift_ns_;
  uint64_t last_ns_ = 0;
  CallNesting nesting_;
  Pauses pauses_;
  // The thread that each CPU last switched to.
  std::map<uint32_t, uint32_t> running_;
  std::map<uint32_t, ProtoWriter> bundles_;
  absl::flat_hash_map<uint32_t, std::pair<uint32_t, std::string>> threads_;
  absl::flat_hash_set<CallNesting::Thread> tracks_;
  // Threads that have had a sched_waking, and no sched_wakeup since.
  absl::flat_hash_set<uint32_t> waking_;
};

class PerfettoTrace : public Consumer {
 public:
  explicit PerfettoTrace(Output& out) : out_(out) {}

  bool wants_order() const override { return true; }

  void OnHeader(const StreamInfo& stream) override {
    const uint64_t wall_offset_ns = stream.header.wall_offset_ns();
    if (machines_.empty()) first_wall_offset_ns_ = wall_offset_ns;
    machines_.try_emplace(stream.index, out_, stream,
                          stream.host.empty() ? 0 : wall_offset_ns - first_wall_offset_ns_);
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kEventType) return;
    const auto& plan = rows.schema.State<EventPlan>(this, rows.schema);
    Machine& machine = machines_.at(rows.segment.stream().index);
    for (size_t row = rows.begin; row < rows.end; ++row) machine.Add(plan, rows, row);
  }

  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override {
    machines_.at(stream.index).AddLoss(loss);
  }

  void OnNote(const StreamInfo& stream, const v1::Note& note) override {
    machines_.at(stream.index).AddNote(note);
  }

  Status Finish() override {
    for (auto& [index, machine] : machines_) machine.Finish();
    return OkStatus();
  }

 private:
  Output& out_;
  uint64_t first_wall_offset_ns_ = 0;
  std::map<size_t, Machine> machines_;
};

}  // namespace

std::unique_ptr<Consumer> MakePerfettoTrace(Output& out) {
  return std::make_unique<PerfettoTrace>(out);
}

}  // namespace tracerd::inline formats
