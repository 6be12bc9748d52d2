#include "daemon/stacks/runtimes/capture_scout.h"

#include <absl/container/flat_hash_set.h>

#include "daemon/host/proc.h"
#include "daemon/stacks/runtimes/runtime.h"

namespace tracerd::inline stacks {
namespace {

bool IsNamedLikeCaptured(std::string_view path) {
  return std::ranges::any_of(Registered<RuntimeKind>::All(), [path](const RuntimeKind& kind) {
    return kind.is_captured && kind.MayBeIn(path);
  });
}

bool HoldsCaptured(const Mapping& mapping) {
  return mapping.file != nullptr && IsNamedLikeCaptured(mapping.file->path());
}

bool IsInCgroup(pid_t pid, const std::string& path) {
  return path == "/" || (ReadCgroup(pid) + "/").starts_with(path + "/");
}

}  // namespace

bool LooksCaptured(const AddressSpace& space) {
  return std::ranges::any_of(space.List(), HoldsCaptured);
}

bool CommandLooksCaptured(const SourceContext& context) {
  const auto& command = context.session.target().command();
  return context.target.from_exec && !command.empty() && IsNamedLikeCaptured(command[0]);
}

std::vector<std::shared_ptr<const AddressSpace>> ListCaptured(const Target& target,
                                                              PerfReader& reader) {
  std::vector<std::shared_ptr<const AddressSpace>> spaces;
  if (target.from_exec) return spaces;
  absl::flat_hash_set<pid_t> seen;
  for (const auto& [tid, pid] : reader.tasks().LiveThreads()) {
    if (!reader.Covers(pid, tid) || !seen.insert(pid).second) continue;
    if (target.kind == Target::kCgroup && !IsInCgroup(pid, target.cgroup_path)) continue;
    auto space = reader.tasks().Space(pid);
    if (LooksCaptured(*space)) spaces.push_back(std::move(space));
  }
  return spaces;
}

bool CaptureScout::Wants(const TaskChange& change) {
  // A program is mapped in the middle of its exec, when a capture cannot start yet. The dynamic
  // linker and the vdso are too, and the first library comes afterwards.
  constexpr int kLooksAfterProgram = 3;
  if (change.kind != TaskChange::kMapping) return false;
  if (HoldsCaptured(change.mapping.mapping)) {
    last_pid_ = change.pid;
    looks_left_ = kLooksAfterProgram;
    return true;
  }
  if (change.pid != last_pid_ || looks_left_ == 0) return false;
  --looks_left_;
  return true;
}

}  // namespace tracerd::inline stacks
