#include "daemon/kernel/tracefs/graph_lease.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "daemon/host/settings.h"
#include "daemon/kernel/tracefs/owner.h"
#include "daemon/kernel/tracefs/saved_settings.h"
#include "daemon/kernel/tracefs/sweep.h"
#include "daemon/kernel/tracefs/top_level_buffer.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefs {
namespace {

// The record's first line says who holds the lease, and the rest is the saved settings.
std::string RecordPath() { return GetSettings().runtime_directory + "/graph-lease"; }

Status WriteRecord(std::string_view text) {
  if (mkdir(GetSettings().runtime_directory.c_str(), 0755) != 0 && errno != EEXIST) {
    return ErrnoError(errno, "cannot make {}", GetSettings().runtime_directory);
  }
  const std::string partial = RecordPath() + ".new";
  ASSIGN_OR_RETURN(const Fd file, Open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600));
  RETURN_IF_ERROR(WriteAll(file.get(), text));
  if (rename(partial.c_str(), RecordPath().c_str()) == 0) return OkStatus();
  return ErrnoError(errno, "cannot write {}", RecordPath());
}

// Only with the lock held. True if there was a record.
StatusOr<bool> RestoreFromRecord() {
  const StatusOr<std::string> record = ReadFile(RecordPath());
  if (ErrnoOf(record.status()) == ENOENT) return false;
  RETURN_IF_ERROR(record.status());
  const Status status = RestoreSettings(std::string_view(*record).substr(record->find('\n') + 1));
  // Remove the record even on failure, or a later sweep would undo settings made since.
  unlink(RecordPath().c_str());
  RETURN_IF_ERROR(WithContext(status, "cannot restore the settings of function_graph"));
  return true;
}

// An invalid Fd if somebody else has the lock.
StatusOr<Fd> TryLock() {
  ASSIGN_OR_RETURN(Fd lock, OpenLockFile());
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) return Fd();
  return ErrnoError(errno, "cannot lock tracefs");
}

std::string ReadValue(const std::string& file) {
  return std::string(Trim(ReadTracefs(file).value_or("")));
}

// The latency tracers, such as wakeup and hwlat, share tracing_thresh and the graph's filters.
Status CheckNoOtherUser() {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  ASSIGN_OR_RETURN(std::vector<std::string> instances, ListDirectoryAt(root, "instances"));
  instances.emplace_back();
  for (const std::string& name : instances) {
    if (IsOwnedName(name)) continue;
    const std::string tracer =
        ReadValue(name.empty() ? "current_tracer" : "instances/" + name + "/current_tracer");
    if (tracer.empty() || tracer == "nop" || tracer == "function" || tracer == "blk") continue;
    return Failed(
        "function_graph's settings are global, and the {} tracer is using them in {}: "
        "try again once it is off",
        Printable(tracer),
        name.empty() ? "the top level of tracefs" : "the tracefs instance " + Printable(name));
  }
  return OkStatus();
}

Status CheckTopLevelIsIdle() {
  constexpr std::string_view kWhy =
      "this kernel runs function_graph only in the top level of tracefs";
  if (ReadValue("current_tracer") != "nop" || !ReadValue("set_event").empty()) {
    return Failed(
        "{}, where somebody is tracing: try again once current_tracer is nop and "
        "set_event is empty",
        kWhy);
  }
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  ASSIGN_OR_RETURN(const std::vector<std::string> cpus, ListDirectoryAt(root, "per_cpu"));
  for (const std::string& cpu : cpus) {
    const std::string stats = ReadValue("per_cpu/" + cpu + "/stats");
    if (stats.starts_with("entries: ") && !stats.starts_with("entries: 0\n")) {
      return Failed("{}, whose buffer holds somebody's trace: save it, and empty the file `trace`",
                    kWhy);
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<GraphLease>> GraphLease::Acquire(const Caller& caller, bool top_level) {
  ASSIGN_OR_RETURN(Fd lock, TryLock());
  if (!lock.valid()) {
    const std::string record = ReadFile(RecordPath()).value_or("another session");
    return Failed(
        "only one function graph can run at a time, and the lease is held by {}: wait for "
        "it, or see `tracerctl session list`",
        Printable(record.substr(0, record.find('\n'))));
  }
  RETURN_IF_ERROR(SweepInstances().status());
  RETURN_IF_ERROR(RestoreFromRecord().status());
  RETURN_IF_ERROR(CheckNoOtherUser());
  if (top_level) {
    RETURN_IF_ERROR(CheckTopLevelIsIdle());
    RETURN_IF_ERROR(ExpandTopLevelBuffer());
  }

  ASSIGN_OR_RETURN(const std::string saved, SaveSettings(top_level));
  const std::string client =
      caller.pid != 0 ? fmt::format("client pid {}", caller.pid) : caller.origin;
  RETURN_IF_ERROR(WriteRecord(fmt::format("{} ({}, tracerd pid {})\n{}", Printable(caller.name),
                                          Printable(client), getpid(), saved)));
  std::unique_ptr<GraphLease> lease(new GraphLease(std::move(lock)));
  RETURN_IF_ERROR(ClearSavedLists(saved));
  return lease;
}

GraphLease::~GraphLease() {
  const Status status = RestoreFromRecord().status();
  if (!status.ok()) Log(LogLevel::kWarning, "{}", MessageOf(status));
  // Closing would not unlock it while a child that has yet to exec has a copy of the fd.
  flock(lock_.get(), LOCK_UN);
}

StatusOr<bool> RestoreAbandonedLease() {
  if (access(RecordPath().c_str(), F_OK) != 0) return false;
  ASSIGN_OR_RETURN(const Fd lock, TryLock());
  if (!lock.valid()) return false;
  return RestoreFromRecord();
}

}  // namespace tracerd::inline tracefs
