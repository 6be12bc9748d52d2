#include "daemon/kernel/perf/side_band.h"

#include <sys/sysmacros.h>

#include <cstring>

#include "bpf/event_filter.h"

namespace tracerd::inline perf {
namespace {

struct TaskBody {
  pid_t pid, parent_pid, tid, parent_tid;
};

struct CommBody {
  pid_t pid, tid;
};

struct Mmap2Body {
  pid_t pid, tid;
  uint64_t start, length, file_offset;
  uint32_t major, minor;
  uint64_t inode, generation;
  uint32_t protection, flags;
};

struct LostBody {
  uint64_t id, count;
};

// What lies between a record's header and its time: a fixed part, and perhaps a name.
template <typename Body>
std::pair<Body, std::string_view> Unpack(PerfRecord record) {
  const std::string_view bytes(reinterpret_cast<const char*>(record.data() + 1),
                               (record.size() - 2) * 8);
  Body body{};
  const std::string_view name =
      bytes.substr(bytes.copy(reinterpret_cast<char*>(&body), sizeof(body)));
  return {body, name.substr(0, name.find('\0'))};
}

}  // namespace

perf_event_attr MakeSideBandAttr(TaskTable::Mappings mappings) {
  perf_event_attr attr = MakeDummyAttr();
  attr.sample_type = PERF_SAMPLE_TIME;
  attr.sample_id_all = attr.task = attr.comm = attr.comm_exec = true;
  attr.mmap = attr.mmap2 = mappings != TaskTable::kNoMappings;
  attr.mmap_data = mappings == TaskTable::kAllMappings;
  if (KernelCountsLostSamples()) attr.read_format = PERF_FORMAT_LOST;
  return attr;
}

std::optional<TaskChange> SideBand::Parse(PerfRecord record) {
  if (record.size() < 3) return std::nullopt;
  const perf_event_header header = HeaderOf(record);
  const uint64_t time_ns = record.back();
  switch (header.type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT: {
      const TaskBody body = Unpack<TaskBody>(record).first;
      return TaskChange{header.type == PERF_RECORD_FORK ? TaskChange::kFork : TaskChange::kExit,
                        time_ns,
                        body.pid,
                        body.tid,
                        body.parent_pid,
                        body.parent_tid};
    }
    case PERF_RECORD_COMM: {
      const auto [body, comm] = Unpack<CommBody>(record);
      const bool is_exec = (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0;
      return TaskChange{.kind = is_exec ? TaskChange::kExec : TaskChange::kComm,
                        .time_ns = time_ns,
                        .pid = body.pid,
                        .tid = body.tid,
                        .comm = std::string(comm)};
    }
    case PERF_RECORD_MMAP: {
      // Requested only when mappings are not tracked, so only the pid and tid are needed.
      const CommBody body = Unpack<CommBody>(record).first;
      return TaskChange{TaskChange::kMapping, time_ns, body.pid, body.tid};
    }
    case PERF_RECORD_MMAP2: {
      const auto [body, path] = Unpack<Mmap2Body>(record);
      const MappingReport report{.start = body.start,
                                 .end = body.start + body.length,
                                 .file_offset = body.file_offset,
                                 .protection = body.protection,
                                 .inode = {makedev(body.major, body.minor), body.inode},
                                 .path = path};
      return TaskChange{.kind = TaskChange::kMapping,
                        .time_ns = time_ns,
                        .pid = body.pid,
                        .tid = body.tid,
                        .mapping = tasks_.ResolveMapping(body.tid, report, time_ns)};
    }
    case PERF_RECORD_LOST:
      return TaskChange{.kind = TaskChange::kLost,
                        .time_ns = time_ns,
                        .lost = Unpack<LostBody>(record).first.count};
    default:
      return std::nullopt;
  }
}

void SideBand::Add(PerfRecord record) {
  if (lister_ != nullptr && HeaderOf(record).type == PERF_RECORD_SAMPLE) return AddFiltered(record);
  if (std::optional<TaskChange> change = Parse(record)) Hold(*std::move(change));
}

void SideBand::Hold(TaskChange change) {
  // Tasks outside the daemon's pid namespace all have the id 0.
  if (change.kind != TaskChange::kLost && change.tid <= 0) return;
  if (change.kind == TaskChange::kExit) ++pending_exits_[change.tid];
  const uint64_t time_ns = change.time_ns;
  pending_.emplace(time_ns, std::move(change));
}

void SideBand::AddFiltered(PerfRecord record) {
  // It follows the header, the time and its own size.
  constexpr size_t kOffset = 2 * sizeof(uint64_t) + sizeof(uint32_t);
  change_record body;
  if (record.size_bytes() < kOffset + sizeof(body)) return;
  std::memcpy(&body, reinterpret_cast<const char*>(record.data()) + kOffset, sizeof(body));
  const auto hold = [&](TaskChange::Kind kind) {
    Hold({.kind = kind,
          .time_ns = record[1],
          .pid = body.pid,
          .tid = body.tid,
          .parent_pid = body.parent_pid,
          .parent_tid = body.parent_tid,
          .comm = std::string(body.comm, strnlen(body.comm, sizeof(body.comm))),
          .is_complete = body.kind == CHANGE_EXEC});
  };
  if (replaced_ && (body.kind == CHANGE_EXEC || body.kind == CHANGE_DETACH)) {
    replaced_->insert(body.pid);
  }
  switch (body.kind) {
    case CHANGE_FORK:
      if (body.pid == body.tid) lister_->OnStarted(body.pid, record[1]);
      return hold(TaskChange::kFork);
    case CHANGE_RENAME:
      return hold(TaskChange::kComm);
    case CHANGE_EXEC:
      lister_->OnStarted(body.pid, record[1]);
      // A short-lived program may have gone soon after its first sample.
      lister_->OnChanged(body.pid, record[1], /*is_needed=*/true);
      return hold(TaskChange::kExec);
    case CHANGE_DETACH:
      lister_->OnDetached(body.pid);
      // This is how the kernel's own records show it.
      hold(TaskChange::kExec);
      return hold(TaskChange::kExit);
    case CHANGE_EXIT:
      if (body.pid == body.tid) lister_->OnEnded(body.pid);
      return hold(TaskChange::kExit);
    case CHANGE_UNMAPPED:
      return lister_->OnUnmapped(body.pid, record[1]);
    default:
      return lister_->OnChanged(body.pid, body.since_ns, body.kind == CHANGE_MAPPINGS);
  }
}

void SideBand::ListMappings(const std::function<void()>& read_rings) {
  std::vector<MappingLister::Listing> listings = lister_->ListChanged();
  // A list may be that of a program which began after the samples that it was read for.
  replaced_.emplace();
  read_rings();
  for (MappingLister::Listing& listing : listings) {
    if (replaced_->contains(listing.pid)) continue;
    const pid_t pid = listing.pid;
    for (auto& [time_ns, mapping] : lister_->Date(std::move(listing))) {
      Hold({.kind = TaskChange::kMapping,
            .time_ns = time_ns,
            .pid = pid,
            .tid = pid,
            .mapping = std::move(mapping)});
    }
  }
  replaced_.reset();
}

bool SideBand::Read(PerfRing& ring) {
  ring.Refresh();
  if (ring.unread_bytes() == 0) return false;
  for (PerfRecord record = ring.Front(); !record.empty(); record = ring.Front()) {
    Add(record);
    ring.Pop(record);
  }
  ring.Release();
  return true;
}

TaskChange SideBand::ApplyNext() {
  TaskChange change = std::move(pending_.extract(pending_.begin()).mapped());
  switch (change.kind) {
    case TaskChange::kFork:
      tasks_.OnFork(change.parent_tid, change.parent_pid, change.tid, change.pid);
      break;
    case TaskChange::kComm:
      tasks_.OnComm(change.tid, change.pid, change.comm);
      break;
    case TaskChange::kExec:
      tasks_.OnExec(change.pid, change.comm);
      break;
    case TaskChange::kExit:
      if (--pending_exits_[change.tid] == 0) pending_exits_.erase(change.tid);
      tasks_.OnExit(change.tid, change.time_ns);
      break;
    case TaskChange::kMapping:
      tasks_.OnMapping(change.pid, change.mapping);
      break;
    case TaskChange::kLost:
      break;
  }
  return change;
}

}  // namespace tracerd::inline perf
