#include "daemon/labels/task_journal.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <cstring>

// The skeleton uses its types.
#include "bpf/task_journal.h"
//
#include "bpf/task_journal.skel.h"
#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/bpf/relocation_types.h"
#include "daemon/policy/login_capabilities.h"
#include "lib/base/units.h"

namespace tracerd::inline labels {
namespace {

// The maps, the programs, their links and their BTF.
constexpr uint64_t kFds = 18;
// Sources take more as they start, and come first.
constexpr uint64_t kFdsLeftToSources = 256;
constexpr uint32_t kMaxFollowed = 16384;
constexpr uint64_t kTasksRingBytes = 256 * kKiB;
constexpr uint64_t kHostRingBytes = kMiB;

// 0 if every process is in the target's cgroup, or if that lies too deep to be recognised.
uint64_t CgroupIdOf(const Target& target) {
  if (target.kind != Target::kCgroup || target.cgroup_path == "/" ||
      std::ranges::count(target.cgroup_path, '/') > JOURNAL_LEVELS) {
    return 0;
  }
  return CgroupId(target.cgroup.get());
}

// `names` are innermost first, and each ends with a NUL.
std::string PathOf(std::string_view names) {
  std::string path(std::max<size_t>(names.size(), 1), '/');
  for (size_t start = 0, end = 0; (end = names.find('\0', start)) != names.npos; start = end + 1) {
    names.copy(&path[names.size() - end], end - start, start);
  }
  return path;
}

}  // namespace

StatusOr<std::unique_ptr<TaskJournal>> TaskJournal::Open(const Caller& caller, Quotas& quotas,
                                                         const Target& target, bool sees_renames,
                                                         bool finds_owners,
                                                         std::function<void(Entry)> take) {
  if (!InFirstPidNamespace()) return Unsupported("the daemon is not in the host's pid namespace");
  if (quotas.Available(caller, Resource::kFds) < kFds + kFdsLeftToSources) {
    return Exhausted("the limit on fds leaves too few to follow them");
  }
  RouteLibbpfLog();
  std::unique_ptr<TaskJournal> journal(new TaskJournal);
  journal->take_ = std::move(take);
  ASSIGN_OR_RETURN(journal->fds_, quotas.Acquire(caller, Resource::kFds, kFds));
  const RelocationTypes types;
  task_journal_bpf* const object = journal->object_ = task_journal_bpf__open_opts(types.options());
  if (object == nullptr) return ErrnoError(errno, "cannot open the BPF programs for labels");
  RETURN_IF_ERROR(types.Prepare(object->obj));

  const uint64_t ring_bytes = target.per_task() ? kTasksRingBytes : kHostRingBytes;
  journal_settings& settings = object->rodata->settings;
  settings.cgroup = CgroupIdOf(target);
  settings.only_followed = target.per_task();
  settings.finds_owners = finds_owners;
  settings.harmless_capabilities = kLoginCapabilities;
  settings.wake_at_bytes = ring_bytes / 4;
  bpf_map__set_max_entries(object->maps.entries, ring_bytes);
  bpf_map__set_max_entries(object->maps.followed, target.per_task() ? kMaxFollowed : 1);
  bpf_program__set_autoload(object->progs.tracerd_renamed, sees_renames);
  int error = task_journal_bpf__load(object);
  if (error == 0) error = task_journal_bpf__attach(object);
  if (error != 0) return ErrnoError(-error, "the kernel refuses the BPF programs for labels");
  journal->ring_ =
      ring_buffer__new(bpf_map__fd(object->maps.entries), OnRecord, journal.get(), nullptr);
  if (journal->ring_ == nullptr) return ErrnoError(errno, "cannot map the buffer for labels");
  RETURN_IF_ERROR(journal->wakeup_.Watch(bpf_map__fd(object->maps.entries)));
  return journal;
}

TaskJournal::~TaskJournal() {
  ring_buffer__free(ring_);
  task_journal_bpf__destroy(object_);
}

void TaskJournal::Follow(pid_t pid) {
  bpf_map_update_elem(bpf_map__fd(object_->maps.followed), &pid, &pid, BPF_ANY);
}

void TaskJournal::Read() {
  wakeup_.Clear();
  ring_buffer__consume(ring_);
}

bool TaskJournal::has_lost_entries() const {
  return __atomic_load_n(&object_->bss->lost, __ATOMIC_RELAXED) != 0;
}

int TaskJournal::OnRecord(void* journal, void* record, size_t size) {
  journal_entry raw{};
  std::memcpy(&raw, record, sizeof(raw));
  Entry entry{.kind = raw.change == JOURNAL_FORK   ? Entry::kStart
                      : raw.change == JOURNAL_EXIT ? Entry::kExit
                                                   : Entry::kChange,
              .time_ns = raw.time_ns,
              .pid = static_cast<pid_t>(raw.pid),
              .facts = {.uid = raw.uid, .name = {raw.name, strnlen(raw.name, sizeof(raw.name))}}};
  entry.parent = static_cast<pid_t>(raw.parent);
  if (raw.has_owner) entry.facts.owner = {raw.uid, raw.gid};
  if (raw.has_path) {
    entry.facts.cgroup =
        PathOf({static_cast<const char*>(record) + sizeof(raw), size - sizeof(raw)});
  }
  static_cast<TaskJournal*>(journal)->take_(std::move(entry));
  return 0;
}

}  // namespace tracerd::inline labels
