#include "daemon/tasks/task_table.h"

#include <atomic>
#include <utility>

#include "daemon/host/proc.h"
#include "daemon/policy/access.h"
#include "daemon/tasks/copied_text.h"

namespace tracerd::inline tasks {
namespace {

constexpr uint64_t kKeepExitedNs = 2 * kSecond;
constexpr size_t kMaxExited = 4096;
// With this many threads, look for those whose exit was never reported.
constexpr size_t kFirstCheckAt = 16384;

}  // namespace

TaskTable::TaskTable(const Caller& caller, Mappings mappings)
    : caller_(caller),
      mappings_(mappings),
      files_(caller),
      check_at_(kFirstCheckAt),
      no_space_(std::make_shared<AddressSpace>(0, nullptr)) {}

bool TaskTable::MayRead(pid_t tid) const { return tid > 0 && MayTrace(caller_, tid).ok(); }

Task& TaskTable::FindOrLoad(pid_t tid, pid_t pid) {
  if (const auto known = threads_.find(tid); known != threads_.end()) {
    Task& task = known->second;
    if (task.pid_ == 0 && pid > 0) return Insert(tid, pid, std::string(task.comm_));
    const bool reused =
        (pid > 0 && pid != task.pid_) ||
        (task.exited() && task.exit_ns_ + kKeepExitedNs < NowNs() && TaskExists(tid) &&
         !ReadTaskStatus(tid).value_or(TaskStatus{.state = 'X'}).exited());
    if (!reused) return task;
  }
  if (tid == 0) return Insert(0, 0, "swapper");
  if (MayRead(tid)) {
    const auto status = ReadTaskStatus(tid);
    const auto comm = ReadComm(tid);
    if (status.ok() && comm.ok() && (pid <= 0 || pid == status->pid)) {
      return Insert(tid, status->pid, *comm);
    }
  }
  const uint64_t now_ns = NowNs();
  ExpireExited(0);
  Task& unknown = Insert(tid, std::max(pid, 0), "");
  if (!TaskExists(tid)) MarkExited(tid, unknown, now_ns);
  return unknown;
}

Task& TaskTable::Insert(pid_t tid, pid_t pid, std::string_view comm) {
  if (threads_.size() >= check_at_) {
    ExpireExited(NowNs());
    MarkTheDead();
    check_at_ = std::max(kFirstCheckAt, 2 * (threads_.size() - exited_.size())) + kMaxExited;
  }
  // Count the thread before erasing its old entry, or the process could be erased with that entry.
  ++processes_[pid].threads;
  Erase(tid);
  Task& task = threads_[tid];
  task.pid_ = pid;
  task.comm_ = comm;
  return task;
}

void TaskTable::Erase(pid_t tid) {
  const auto task = threads_.find(tid);
  if (task == threads_.end()) return;
  const auto process = processes_.find(task->second.pid_);
  if (--process->second.threads == 0) processes_.erase(process);
  threads_.erase(task);
  last_ = nullptr;
}

void TaskTable::MarkExited(pid_t tid, Task& task, uint64_t time_ns) {
  task.exit_ns_ = std::max<uint64_t>(time_ns, 1);
  exited_.emplace_back(task.exit_ns_, tid);
}

void TaskTable::MarkTheDead() {
  const uint64_t now_ns = NowNs();
  for (auto& [tid, task] : threads_) {
    if (tid != 0 && !task.exited() && !TaskExists(tid)) MarkExited(tid, task, now_ns);
  }
  ExpireExited(0);
}

void TaskTable::ExpireExited(uint64_t time_ns) {
  while (!exited_.empty() &&
         (exited_.size() > kMaxExited || exited_.front().first + kKeepExitedNs < time_ns)) {
    const auto [exit_ns, tid] = exited_.front();
    exited_.pop_front();
    const auto task = threads_.find(tid);
    if (task != threads_.end() && task->second.exit_ns_ == exit_ns) Erase(tid);
  }
}

std::pair<std::string, pid_t> TaskTable::ReadMaps(pid_t pid) const {
  const auto read_through = [this](pid_t tid) {
    return MayRead(tid) ? ReadFile(fmt::format("/proc/{}/maps", tid)).value_or("") : "";
  };
  if (std::string text = read_through(pid); !text.empty()) return {std::move(text), pid};
  // Once the first thread has exited, only the others show the mappings.
  const std::vector<pid_t> threads = ListThreads(pid);
  if (threads.size() < 2) return {"", pid};
  const pid_t other = threads.back() != pid ? threads.back() : threads.front();
  return {read_through(other), other};
}

bool TaskTable::Keeps(const MappingReport& report) const {
  return report.is_code() || mappings_ == kAllMappings;
}

std::shared_ptr<AddressSpace> TaskTable::ReadSpace(pid_t pid, bool open_files) {
  const auto [text, reader] = ReadMaps(pid);
  if (text.empty()) return std::make_shared<AddressSpace>(pid, nullptr, all_bytes_);

  auto space = std::make_shared<AddressSpace>(pid, files_.RootOf(reader), all_bytes_);
  const uint64_t now_ns = NowNs();
  const std::vector<MappingReport> reports = ParseProcMaps(text);
  CopiedText copies(caller_, files_, reader, space->root(), reports, now_ns);
  for (size_t position = 0; position < reports.size(); ++position) {
    const MappingReport& report = reports[position];
    if (!Keeps(report)) continue;
    const std::optional<Mapping> original = copies.OriginalOf(position, open_files);
    space->Map(original ? *original
                        : files_.Resolve(report,
                                         {reader, report.start, report.end, now_ns, space->root()},
                                         open_files && report.is_code()));
  }
  space->MarkSurveyed();
  return space;
}

std::optional<Mapping> TaskTable::OriginalOf(const AddressSpace& space, const Mapping& copy) {
  const Mapping* replaced = space.Find(copy.start + (copy.end - copy.start) / 2);
  if (replaced == nullptr || replaced->file->kind() != MappedFile::kFile ||
      (replaced->protection & PROT_EXEC) == 0 ||
      replaced->file->inode().number == copy.file->inode().number) {
    return std::nullopt;
  }
  // The program lies below its libraries, and is never unloaded. That also holds for a copy that
  // is still being filled, and for a process that has exited.
  if (replaced->file == space.FirstFile()) {
    Mapping original = *replaced;
    original.start = std::max(copy.start, replaced->start);
    original.end = std::min(copy.end, replaced->end);
    original.file_offset = replaced->FileOffset(original.start);
    return original;
  }
  // A library may have been unloaded, which no record says, and a JIT may have taken its place.
  const auto [text, reader] = ReadMaps(space.pid());
  const std::vector<MappingReport> reports = ParseProcMaps(text);
  const auto report = std::ranges::find(reports, copy.start, &MappingReport::start);
  if (report == reports.end()) return std::nullopt;
  return CopiedText(caller_, files_, reader, space.root(), reports, NowNs())
      .OriginalOf(report - reports.begin(), /*open_now=*/true);
}

MappingSurvey TaskTable::Survey(pid_t pid) const {
  MappingSurvey survey{.start_ns = NowNs()};
  const std::string text = ReadMaps(pid).first;
  survey.end_ns = NowNs();
  for (const MappingReport& report : ParseProcMaps(text)) {
    if (Keeps(report)) survey.ranges.push_back({report.start, report.end});
  }
  return survey;
}

const std::shared_ptr<AddressSpace>& TaskTable::SpaceOf(pid_t pid) {
  if (pid <= 0 || mappings_ == kNoMappings) return no_space_;
  if (!processes_.contains(pid)) FindOrLoad(pid, pid);
  const std::shared_ptr<AddressSpace>& space = processes_[pid].space;
  if (space == nullptr) SetSpace(pid, ReadSpace(pid, false));
  return space;
}

void TaskTable::SetSpace(pid_t pid, std::shared_ptr<AddressSpace> space) {
  Process& process = processes_[pid];
  process.bytes = TalliedBytes(current_bytes_, space->bytes());
  process.space = std::move(space);
}

std::shared_ptr<const AddressSpace> TaskTable::Space(pid_t pid) { return SpaceOf(pid); }

void TaskTable::Load(pid_t pid, bool open_files) {
  for (const pid_t tid : ListThreads(pid)) {
    if (!MayRead(tid)) continue;
    if (const auto comm = ReadComm(tid); comm.ok()) Insert(tid, pid, *comm);
  }
  if (mappings_ == kNoMappings || !processes_.contains(pid)) return;
  std::shared_ptr<AddressSpace> space = ReadSpace(pid, open_files);
  if (processes_[pid].space == nullptr || space->size() != 0) SetSpace(pid, std::move(space));
}

void TaskTable::Reload() {
  MarkTheDead();
  std::vector<pid_t> pids;
  for (const auto& [pid, process] : processes_) {
    if (TaskExists(pid)) pids.push_back(pid);
  }
  for (const pid_t pid : pids) Load(pid);
}

void TaskTable::OnFork(pid_t parent_tid, pid_t parent_pid, pid_t tid, pid_t pid) {
  const std::string comm = Find(parent_tid, parent_pid).comm();
  // Do this first: looking up the parent may replace a thread, and erase its process.
  std::shared_ptr<AddressSpace> space;
  if (pid != parent_pid && mappings_ != kNoMappings) {
    space = std::make_shared<AddressSpace>(SpaceOf(parent_pid)->ForkedAs(pid));
  }
  Insert(tid, pid, comm);
  if (space != nullptr) SetSpace(pid, std::move(space));
}

void TaskTable::OnComm(pid_t tid, pid_t pid, std::string_view comm) {
  Task& task = FindOrLoad(tid, pid);
  if (task.comm_ == comm) return;
  task.comm_ = comm;
  task.comm_segment_ = Task::kNoSegment;
}

void TaskTable::OnExec(pid_t pid, std::string_view comm) {
  Insert(pid, pid, comm);
  if (mappings_ == kNoMappings) return;
  const std::shared_ptr<AddressSpace>& old = processes_[pid].space;
  SetSpace(pid,
           std::make_shared<AddressSpace>(pid, old != nullptr ? old->root() : nullptr, all_bytes_));
}

void TaskTable::OnExit(pid_t tid, uint64_t time_ns) {
  const auto task = threads_.find(tid);
  if (task != threads_.end() && !task->second.exited()) MarkExited(tid, task->second, time_ns);
  ExpireExited(time_ns);
}

NewMapping TaskTable::ResolveMapping(pid_t pid, const MappingReport& report, uint64_t time_ns) {
  const std::shared_ptr<const Fd> root = report.is_code() ? files_.RootOf(pid) : nullptr;
  return {files_.Resolve(report, {pid, report.start, report.end, time_ns, root}, report.is_code()),
          root, MayBeCopiedText(report)};
}

void TaskTable::OnMapping(pid_t pid, NewMapping added) {
  if (SpaceOf(pid) == no_space_) return;
  Process& process = processes_[pid];
  std::shared_ptr<AddressSpace>& space = process.space;
  const bool has_snapshots = std::shared_ptr(space).use_count() > 2;
  if (has_snapshots) space = std::make_shared<AddressSpace>(*space);
  // Pairs with the release by the thread that dropped the last snapshot. So does dropping the copy
  // above, which is for ThreadSanitizer: it does not see fences.
  std::atomic_thread_fence(std::memory_order_acquire);
  if (added.root != nullptr) space->set_root(std::move(added.root));
  if (space->NeedsSurvey()) space->set_survey(Survey(pid));
  const std::optional<Mapping> original =
      added.may_be_copied_text ? OriginalOf(*space, added.mapping) : std::nullopt;
  space->Map(added.mapping);
  if (original) space->Map(*original);
  process.bytes.Set(space->bytes());
}

size_t TaskTable::OutdatedBytes() const {
  const size_t current = current_bytes_->load(std::memory_order_relaxed);
  return std::max(all_bytes_->load(std::memory_order_relaxed), current) - current;
}

std::vector<std::pair<pid_t, pid_t>> TaskTable::LiveThreads() const {
  std::vector<std::pair<pid_t, pid_t>> live;
  for (const auto& [tid, task] : threads_) {
    if (!task.exited() && task.pid_ != 0) live.emplace_back(tid, task.pid_);
  }
  return live;
}

}  // namespace tracerd::inline tasks
