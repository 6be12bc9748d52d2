#include "daemon/kernel/tracefs/instance.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "daemon/host/identity.h"
#include "daemon/host/kernel_turns.h"
#include "daemon/kernel/tracefs/owner.h"
#include "daemon/kernel/tracefs/top_level_buffer.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "lib/base/log.h"

namespace tracerd::inline tracefs {

StatusOr<std::unique_ptr<Instance>> Instance::Create() {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  // This comes first, since closing free_buffer sets the instance's size too. The kernel refuses
  // while somebody reads the top level, which is no reason to refuse a trace.
  if (const Status expanded = KernelIsBefore("6.7") ? ExpandTopLevelBuffer() : OkStatus();
      !expanded.ok()) {
    Log(LogLevel::kWarning, "the top-level trace buffer stays small: {}", MessageOf(expanded));
  }
  ASSIGN_OR_RETURN(const std::string name, NewOwnedName());
  const std::string path = "instances/" + name;
  if (mkdirat(root, path.c_str(), 0700) != 0) {
    return ErrnoError(errno, "cannot make a tracefs instance");
  }
  std::unique_ptr<Instance> instance(new Instance(name));
  ASSIGN_OR_RETURN(instance->directory_, OpenAt(root, path, O_PATH | O_DIRECTORY));
  RETURN_IF_ERROR(instance->SetOption("disable_on_free", true));
  ASSIGN_OR_RETURN(instance->free_buffer_, OpenAt(instance->directory(), "free_buffer", O_WRONLY));
  return instance;
}

StatusOr<std::unique_ptr<Instance>> Instance::TopLevel() {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  std::unique_ptr<Instance> instance(new Instance(""));
  ASSIGN_OR_RETURN(instance->directory_, Duplicate(root));
  RETURN_IF_ERROR(instance->Write("tracing_on", "0"));
  return instance;
}

Instance::~Instance() {
  if (name_.empty()) return;
  const SlowKernelWork turn;
  free_buffer_.Reset();
  directory_.Reset();
  if (const Status status = RemoveInstance(name_); !status.ok()) {
    Log(LogLevel::kWarning, "{}; it stays until the next sweep", MessageOf(status));
  }
}

StatusOr<std::string> Instance::Read(const std::string& file) const {
  return ReadFileAt(directory(), file);
}

Status Instance::Write(const std::string& file, std::string_view text) const {
  return WriteControl(directory(), file, text);
}

bool Instance::Has(const std::string& file) const { return ControlExists(directory(), file); }

Status Instance::SetOption(std::string_view name, bool on) const {
  const std::string file = fmt::format("options/{}", name);
  const StatusOr<std::string> current = Read(file);
  if (current.ok() ? current->starts_with('1') == on : !on) return OkStatus();
  return Write(file, on ? "1" : "0");
}

Status RemoveInstance(const std::string& name) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  return RetryWhileBusy([&] {
    if (unlinkat(root, ("instances/" + name).c_str(), AT_REMOVEDIR) == 0) return OkStatus();
    return ErrnoError(errno, "cannot remove the tracefs instance {}", name);
  });
}

}  // namespace tracerd::inline tracefs
