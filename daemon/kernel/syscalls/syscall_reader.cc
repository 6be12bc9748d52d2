#include "daemon/kernel/syscalls/syscall_reader.h"

#include <absl/container/flat_hash_set.h>
#include <absl/time/clock.h>

#include "daemon/host/proc.h"
#include "daemon/policy/access.h"
#include "daemon/tasks/target_processes.h"
#include "lib/binary/architecture.h"

namespace tracerd::inline kernel_syscalls {
namespace {

// A record is stamped before its captures are copied; this also allows for an interrupt.
constexpr uint64_t kSlackNs = kMillisecond;
constexpr uint64_t kDrainPeriodNs = 50 * kMillisecond;
constexpr uint64_t kGapCheckPeriodNs = 500 * kMillisecond;
// How long after its entry a call may take to bring in the page of its path.
constexpr uint64_t kPageWaitNs = 250 * kMillisecond;
constexpr int kMaxDetachmentNotes = 16;

// Sets the two registers that /proc gives, in the order of a perf sample.
void SetRegisters(const WaitingThread& thread, std::array<uint64_t, 2>& registers,
                  SyscallRecord& record) {
  const Architecture& cpu = HostArchitecture();
  for (const uint8_t number : {cpu.stack_pointer, cpu.program_counter}) {
    record.register_mask |=
        uint64_t{1} << (std::ranges::find(cpu.perf_registers, number) - cpu.perf_registers.begin());
  }
  registers = {thread.stack_pointer, thread.program_counter};
  record.sample.user_registers = registers;
  record.sample.user_abi =
      record.call->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
}

// None for a whole host, on which nearly every thread waits in some call.
std::vector<pid_t> ListOlderProcesses(const Caller& caller, const Target& target) {
  if (target.kind == Target::kHost && !target.selects) return {};
  std::vector<pid_t> pids = ListTargetMembers(caller, target);
  if (target.kind == Target::kHost) {
    std::erase_if(pids, [&](pid_t pid) { return !target.selects(pid, NowNs()); });
  }
  return pids;
}

}  // namespace

StatusOr<std::unique_ptr<SyscallReader>> SyscallReader::Open(const SourceContext& context,
                                                             SyscallRequest request) {
  std::unique_ptr<SyscallReader> reader(new SyscallReader(context, std::move(request)));
  ASSIGN_OR_RETURN(reader->programs_, SyscallPrograms::Load(context, reader->request_));
  const int ring_fd = reader->programs_->ring_fd();
  ASSIGN_OR_RETURN(reader->ring_, RecordRing::Map(ring_fd, reader->programs_->ring_bytes()));
  RETURN_IF_ERROR(reader->wakeup_.Watch(ring_fd));
  return reader;
}

uint64_t SyscallReader::Collect(uint64_t now_ns) {
  wakeup_.Clear();
  ring_->Refresh();
  return now_ns - kSlackNs;
}

void SyscallReader::PassOnRecords(uint64_t time_ns, SyscallSink& sink) {
  for (std::string_view bytes; !(bytes = ring_->Front(time_ns)).empty();) {
    const auto& header = *reinterpret_cast<const syscall_record*>(bytes.data());
    if (!sink.CatchUp(header.time_ns) && time_ns != kNever) return;
    const syscall_entry& entry = header.entry;
    const uint8_t actions = request_.plans[entry.slot].actions;
    SyscallRecord& record = parser_.Parse(bytes);
    record.sample.capture = ring_->Pop();
    const bool has_more = record.kind == SyscallRecord::kEntry
                              ? entry.faulted != 0
                              : (actions & SYSCALL_PAIR) && (actions & SYSCALL_HAS_ENTRY_CAPTURES);
    if (has_more) Complete(entry, record);
    record.sample.late = record.sample.time_ns < reached_ns_;
    reached_ns_ = std::max(reached_ns_, record.sample.time_ns);
    if (record.kind == SyscallRecord::kDetached) NoteDetachment(record.sample.pid, sink);
    sink.OnSyscall(record);
    if (has_more) ring_->ForgetCaptures(entry);
  }
}

// An exit gets what was copied at its entry. An entry gets what was absent then: from its exit, or
// from /proc if the call has not returned yet.
void SyscallReader::Complete(const syscall_entry& entry, const SyscallRecord& record) {
  const bool is_entry = record.kind == SyscallRecord::kEntry;
  if (is_entry && ring_->FindCaptures(entry) == nullptr) CaptureFromProc(entry, record);
  if (const std::string* items = ring_->FindCaptures(entry)) parser_.AddItems(*items, !is_entry);
}

void SyscallReader::CaptureFromProc(const syscall_entry& entry, const SyscallRecord& record) {
  const syscall_plan& plan = request_.plans[entry.slot];
  const auto is_missing = [&](const syscall_capture& capture) {
    return record.arguments[capture.argument] != 0 &&
           !record.Find(static_cast<syscall_capture_kind>(capture.kind), capture.argument);
  };
  const size_t known = record.captured.size();
  const auto memory = ThreadMemory::Open(context_.caller, record.sample.tid);
  while (true) {
    if (memory) memory->Capture(plan, record, parser_);
    // If the call has returned meanwhile, that memory may have changed.
    ring_->Refresh();
    if (ring_->FindCaptures(entry) != nullptr) return parser_.KeepCaptures(known);
    if (std::ranges::none_of(std::span(plan.capture, plan.captures), is_missing) ||
        NowNs() > entry.time_ns + kPageWaitNs) {
      return;
    }
    absl::SleepFor(absl::Milliseconds(1));
  }
}

void SyscallReader::NoteDetachment(pid_t pid, SyscallSink& sink) {
  // The session itself reports a detachment of the target's own processes.
  if (request_.leaves_notes_to_others || std::ranges::count(context_.target.named(), pid) != 0 ||
      ++detachments_ > kMaxDetachmentNotes) {
    return;
  }
  sink.OnNote(
      "detached_at_exec",
      fmt::format("process {} ran a set-uid, privileged or unreadable program, and is not "
                  "followed beyond that exec{}",
                  pid, detachments_ == kMaxDetachmentNotes ? " (no more will be listed)" : ""));
}

uint64_t SyscallReader::Settle(uint64_t time_ns, SyscallSink& sink) {
  PassOn(time_ns, sink);
  ring_->Release();
  const uint64_t now_ns = NowNs();
  const bool is_held = !ring_->Front(time_ns).empty();
  if (!is_held) reached_ns_ = std::max(reached_ns_, std::min(time_ns, now_ns));
  if (const uint64_t lost = programs_->lost(); lost != reported_lost_) {
    sink.OnSyscallsLost(lost - std::exchange(reported_lost_, lost), reached_ns_);
  }
  if (time_ns >= next_gap_check_ns_) {
    next_gap_check_ns_ = now_ns + kGapCheckPeriodNs;
    const uint64_t gaps = programs_->CountGaps();
    if (gaps != std::exchange(reported_gaps_, gaps)) sink.OnSyscallsLost(std::nullopt, reached_ns_);
  }
  // A ring that is still past its mark brings no further wakeup.
  ring_->Refresh();
  return now_ns + (is_held || ring_->is_crowded() ? kSlackNs : kDrainPeriodNs);
}

StatusOr<std::shared_ptr<SampleHook>> SyscallReader::Join(std::shared_ptr<SampleHook> hook) const {
  if (hook == nullptr) hook = std::make_shared<SampleHook>();
  RETURN_IF_ERROR(hook->ServeRawSystemCalls(programs_->next_program_fd(), programs_->ring_fd()));
  return hook;
}

void SyscallReader::Stop() {
  programs_->Detach();
  ring_->Refresh();
}

void SyscallReader::PassOnBlocked(const BlockedSearch& search, SyscallSink& sink) {
  const std::vector<syscall_entry> entries = programs_->ReadEntries();
  absl::flat_hash_map<uint32_t, uint64_t> blocked;
  for (const syscall_entry& entry : entries) {
    if (entry.time_ns == 0 || entry.time_ns + search.least_ns > reached_ns_) continue;
    const bool was_shown = !search.again && blocked_[entry.tid] == entry.time_ns;
    if (was_shown || PassOnWaiting(entry, sink)) blocked[entry.tid] = entry.time_ns;
  }
  blocked_ = std::move(blocked);
  if (search.find_older) PassOnOlderCalls(entries, sink);
}

void SyscallReader::PassOnOlderCalls(std::span<const syscall_entry> seen, SyscallSink& sink) {
  const Target& target = context_.target;
  absl::flat_hash_set<pid_t> seen_threads;
  for (const syscall_entry& entry : seen) seen_threads.insert(static_cast<pid_t>(entry.tid));
  for (const pid_t id : ListOlderProcesses(context_.caller, target)) {
    const StatusOr<TaskStatus> status = ReadTaskStatus(id);
    if (!status.ok()) continue;
    for (const pid_t tid : target.kind == Target::kThreads ? std::vector{id} : ListThreads(id)) {
      if (seen_threads.contains(tid)) continue;
      const std::optional<WaitingThread> thread = WaitingThread::Read(status->pid, tid);
      if (thread) PassOnWaiting(thread->entry, sink);
    }
  }
}

bool SyscallReader::PassOnWaiting(const syscall_entry& entry, SyscallSink& sink) {
  const syscall_plan& plan = request_.plans[entry.slot];
  if (!(plan.actions & SYSCALL_PAIR)) return false;
  const auto pid = static_cast<pid_t>(entry.pid), tid = static_cast<pid_t>(entry.tid);
  const std::optional<ThreadMemory> memory = ThreadMemory::Open(context_.caller, tid);
  const std::optional<WaitingThread> thread = WaitingThread::Read(pid, tid);
  if (!memory || !thread || thread->entry.number != entry.number) return false;

  SyscallRecord& record = parser_.Begin(entry.time_ns != 0 ? entry : thread->entry);
  record.sample.time_ns = reached_ns_;
  const std::string comm = ReadComm(tid).value_or("");
  record.comm = comm;
  if (const std::string* items = ring_->FindCaptures(entry)) parser_.AddItems(*items, true);
  memory->Capture(plan, record, parser_);
  std::array<uint64_t, 2> registers{};
  std::string stack;
  if (request_.stacks) {
    SetRegisters(*thread, registers, record);
    record.sample.user_stack = stack = memory->Read(thread->stack_pointer, SYSCALL_MAX_STACK_BYTES);
  }
  // All this is of one call, in a program that is the caller's, only if nothing has changed.
  const std::optional<WaitingThread> after = WaitingThread::Read(pid, tid);
  const bool is_unchanged = after && after->IsInSameCall(*thread) &&
                            MayTrace(context_.caller, tid).ok() && memory->is_in_use();
  if (is_unchanged) sink.OnSyscall(record);
  return is_unchanged;
}

}  // namespace tracerd::inline kernel_syscalls
