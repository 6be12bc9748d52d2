#include "daemon/kernel/bpf/record_channel.h"

#include <algorithm>
#include <bit>

#include "daemon/host/cgroups.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/refusal.h"
#include "daemon/policy/permissions.h"
#include "lib/base/units.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/event_format.h"

namespace tracerd::inline bpf {
namespace {

constexpr uint64_t kDefaultRingBytes = 4 * kMiB;
// A history is always on, and both mappings of its rings count as resident.
constexpr uint64_t kKeptRingBytes = kMiB;
constexpr uint64_t kMinRingBytes = 64 * kKiB;
constexpr uint64_t kMaxRingBytes = kGiB;
// The maps, the programs, their links and their BTF.
constexpr uint64_t kChannelFds = 28;
constexpr size_t kMaxBytesPerRead = 2 * kMiB;
// A record is stamped just before it is written; this allows for an interrupt between the two.
constexpr uint64_t kSlackNs = kMillisecond;
constexpr uint64_t kGapCheckPeriodNs = kSecond;

uint64_t TimeOf(const std::string& record) { return LoadUnaligned<uint64_t>(record.data()); }

}  // namespace

StatusOr<Fd> AttachToRawTracepoint(const bpf_program* program, const char* tracepoint) {
  if (tracepoint == nullptr) tracepoint = std::strchr(bpf_program__section_name(program), '/') + 1;
  // A program that has the kernel's types was given its tracepoint as it was loaded.
  const bool is_bound = bpf_program__type(program) == BPF_PROG_TYPE_TRACING;
  const int link =
      bpf_raw_tracepoint_open(is_bound ? nullptr : tracepoint, bpf_program__fd(program));
  if (link < 0) return ErrnoError(-link, "cannot attach to the tracepoint {}", tracepoint);
  return Fd(link);
}

uint64_t* AddTaskRow(BatchBuilder& builder, BatchBuilder::TableId table, const record_head& head) {
  uint64_t* const row = builder.AddRow(table);
  row[kTimeField] = head.time_ns;
  row[kCpuField] = head.cpu;
  row[kPidField] = head.task.pid;
  row[kTidField] = head.task.tid;
  row[kCommField] = builder.String(TextIn(head.task.comm));
  return row;
}

StatusOr<std::unique_ptr<RecordChannel>> RecordChannel::Create(const SourceContext& context,
                                                               uint64_t map_bytes) {
  if (!context.target.per_task()) {
    RETURN_IF_ERROR(RequirePermission(context.caller, &Permissions::see_other_tasks,
                                      "a target other than processes or threads"));
  }
  std::unique_ptr<RecordChannel> channel(new RecordChannel(context));
  uint64_t asked_bytes = 0;
  for (const uint32_t cpu : context.Cpus()) asked_bytes += context.BufferBytes(cpu, 0, 0, 0);
  const bool is_kept = context.session.history().enabled();
  channel->ring_bytes_ = asked_bytes == 0
                             ? (is_kept ? kKeptRingBytes : kDefaultRingBytes)
                             : std::bit_ceil(std::clamp(asked_bytes, kMinRingBytes, kMaxRingBytes));
  // The ring is never more than kMaxRingBytes, but a wish for more is still held to the quota.
  const uint64_t bytes = std::max(channel->ring_bytes_, asked_bytes) + map_bytes;
  ASSIGN_OR_RETURN(channel->memory_,
                   context.quotas.Acquire(context.caller, Resource::kBuffer, bytes));
  ASSIGN_OR_RETURN(channel->fds_,
                   context.quotas.Acquire(context.caller, Resource::kFds, kChannelFds));
  ASSIGN_OR_RETURN(channel->filter_, TargetFilter::Create(context));
  SetProperty(context.grant.mutable_properties(), "method", "bpf");
  SetProperty(context.grant.mutable_properties(), "buffer_bytes", channel->ring_bytes_);
  return channel;
}

RecordChannel::~RecordChannel() { ring_buffer__free(ring_); }

Status RecordChannel::Load(bpf_object_skeleton* skeleton, record_channel& shared,
                           std::vector<bpf_program*> programs) {
  bpf_object* const object = *skeleton->obj;
  RETURN_IF_ERROR(types_.Prepare(object));
  RETURN_IF_ERROR(filter_->ShareWith(object));
  programs_ = std::move(programs);
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object) {
    bpf_program__set_autoload(program, std::ranges::count(programs_, program) != 0);
  }
  bpf_map* const records = bpf_object__find_map_by_name(object, "records");
  bpf_map__set_max_entries(records, ring_bytes_);
  shared.wake_at_bytes = ring_bytes_ / 8;
  shared.target_cgroup_id = CgroupId(context_.target.cgroup.get());
  for (const uint32_t cpu : context_.target.cpus) {
    shared.some_cpus = true;
    if (cpu < CHANNEL_MAX_CPUS) shared.cpus[cpu / 64] |= uint64_t{1} << cpu % 64;
  }
  shared_ = &shared;
  if (const int error = bpf_object__load_skeleton(skeleton); error != 0) {
    return RefusalOf("the BPF programs", -error, "5.15");
  }
  ring_ = ring_buffer__new(bpf_map__fd(records), Keep, this, nullptr);
  return ring_ != nullptr ? OkStatus() : ErrnoError(errno, "cannot map the BPF ring buffer");
}

int RecordChannel::Keep(void* self, void* data, size_t size) {
  auto& channel = *static_cast<RecordChannel*>(self);
  channel.waiting_.emplace_back(static_cast<const char*>(data), size);
  return (channel.new_bytes_ += size) < kMaxBytesPerRead ? 0 : -EAGAIN;
}

bool RecordChannel::Read(uint64_t until_ns, absl::FunctionRef<void(std::string_view)> take) {
  const uint64_t now_ns = NowNs();
  if (until_ns != kNever) until_ns = std::min(until_ns, now_ns - kSlackNs);
  new_bytes_ = 0;
  const bool is_emptied = ring_buffer__consume(ring_) >= 0;
  std::ranges::stable_sort(waiting_, {}, TimeOf);
  auto record = waiting_.begin();
  for (; record != waiting_.end() && TimeOf(*record) <= until_ns; ++record) {
    if (TimeOf(*record) < reached_ns_) context_.builder.CountLateRow();
    reached_ns_ = std::max(reached_ns_, TimeOf(*record));
    take(*record);
    context_.builder.FlushIfFull();
  }
  const bool is_done = is_emptied || record != waiting_.end();
  waiting_.erase(waiting_.begin(), record);
  if (is_done) reached_ns_ = std::max(reached_ns_, std::min(until_ns, now_ns));
  ReportLosses(until_ns);
  NoteDetachment();
  return is_done;
}

void RecordChannel::NoteDetachment() {
  const pid_t pid = filter_->last_detached();
  // The session itself reports a detachment of the target's own processes.
  if (noted_detachment_ || pid == 0 || std::ranges::count(context_.target.named(), pid) != 0)
    return;
  noted_detachment_ = true;
  context_.builder.AddNote(
      "detached_at_exec",
      fmt::format("process {} ran a set-uid, privileged or unreadable program, and is not "
                  "followed beyond that exec (no more will be listed)",
                  pid));
}

void RecordChannel::ReportLosses(uint64_t until_ns) {
  if (const uint64_t lost = shared_->lost; lost != reported_lost_) {
    context_.builder.AddLoss(kKernelStage, lost - std::exchange(reported_lost_, lost), reached_ns_);
  }
  if (until_ns < next_gap_check_ns_) return;
  next_gap_check_ns_ = reached_ns_ + kGapCheckPeriodNs;
  uint64_t gaps = filter_->unfollowed();
  // The kernel skips a program on a CPU where it has been interrupted or preempted.
  for (const bpf_program* program : programs_) {
    if (bpf_prog_info info{}; ReadBpfInfo(bpf_program__fd(program), info)) {
      gaps += info.recursion_misses;
    }
  }
  if (gaps != std::exchange(reported_gaps_, gaps)) {
    context_.builder.AddLoss(kKernelStage, std::nullopt, reached_ns_);
  }
}

}  // namespace tracerd::inline bpf
