#include "daemon/stacks/user_binary.h"

#include <sys/stat.h>

#include "daemon/host/proc.h"
#include "daemon/policy/access.h"
#include "daemon/stacks/binary_search_path.h"
#include "daemon/stacks/code_file.h"

namespace tracerd::inline stacks {
namespace {

template <typename Answer>
StatusOr<Answer> AskFor(Symbolizer& symbolizer, CodeFile& file, std::string_view name,
                        const WireWriter& request) {
  const StatusOr<std::string> reply = symbolizer.Ask(file, name, request.bytes());
  if (!reply.ok()) return WithContext(reply.status(), Printable(file.record().path));
  WireReader in(*reply);
  Answer answer;
  Read(in, answer);
  RETURN_IF_ERROR(in.Finish());
  return answer;
}

// A debug link is relative to the file's real place, whatever path led to it.
std::string RealPath(int fd, const std::string& path) {
  const std::string real = ReadLinkAt(AT_FDCWD, fmt::format("/proc/self/fd/{}", fd)).value_or("");
  return real.starts_with('/') && !real.ends_with(" (deleted)") ? real : path;
}

}  // namespace

StatusOr<UserBinary> UserBinary::Open(Symbolizer& symbolizer, const Caller& caller, pid_t pid,
                                      const std::string& name) {
  pid = ThreadWithFiles(pid);
  if (name.find('/') != std::string::npos) return OpenPath(symbolizer, caller, pid, name);
  Status problem =
      NotFound("no library or program is named {0}; give its path, such as ./{0}", Printable(name));
  for (const std::string& path : BinaryCandidates(caller, pid, name)) {
    StatusOr<UserBinary> binary = OpenPath(symbolizer, caller, pid, path);
    if (binary.ok() && binary->machine() == HostArchitecture().machine) return binary;
    if (!binary.ok() && absl::IsNotFound(problem) && !absl::IsNotFound(binary.status())) {
      problem = binary.status();
    }
  }
  return problem;
}

StatusOr<UserBinary> UserBinary::OpenPath(Symbolizer& symbolizer, const Caller& caller, pid_t pid,
                                          const std::string& path) {
  ASSIGN_OR_RETURN(Fd fd, OpenAsCaller(caller, pid, path));
  return FromFd(symbolizer, pid, std::move(fd), path);
}

StatusOr<UserBinary> UserBinary::FromFd(Symbolizer& symbolizer, pid_t pid, Fd fd,
                                        const std::string& path) {
  struct stat facts{};
  if (fstat(fd.get(), &facts) != 0) return ErrnoError(errno, "cannot examine {}", Printable(path));
  const std::string real_path = RealPath(fd.get(), path);
  CodeFileRef file = symbolizer.AddFile(std::move(fd), real_path, OpenRootOf(pid));
  RETURN_IF_ERROR(WithContext(symbolizer.Ask(*file, kPingRequest, "").status(), Printable(path)));
  UserBinary binary(symbolizer, path, std::move(file));
  binary.id_ = {facts.st_dev, facts.st_ino};
  binary.bytes_ = facts.st_size;
  return binary;
}

Status UserBinary::CheckInside(uint64_t offset, uint64_t size) const {
  if (offset < bytes_ && size <= bytes_ - offset) return OkStatus();
  return Corrupt("{} is damaged: it has code beyond its end", Printable(real_path()));
}

const std::string& UserBinary::real_path() const { return file_->record().path; }

int UserBinary::fd() const { return file_->fd(); }

bool UserBinary::is_go() const { return file_->record().facts->is_go; }

uint16_t UserBinary::machine() const { return file_->record().facts->machine; }

StatusOr<FunctionMatches> UserBinary::FindFunctions(std::string_view pattern) const {
  ASSIGN_OR_RETURN(auto matches,
                   AskFor<FunctionMatches>(*symbolizer_, *file_, kFindFunctionsRequest,
                                           WireWriter().Text(pattern)));
  for (const auto* functions : {&matches.functions, &matches.fragments}) {
    for (const FunctionInfo& function : *functions) {
      RETURN_IF_ERROR(CheckInside(function.file_offset, function.size));
    }
  }
  return matches;
}

StatusOr<FunctionInfo> UserBinary::FunctionAtOffset(uint64_t file_offset) const {
  ASSIGN_OR_RETURN(auto function, AskFor<FunctionInfo>(*symbolizer_, *file_, kFunctionAtRequest,
                                                       WireWriter().Number(file_offset)));
  RETURN_IF_ERROR(CheckInside(function.file_offset, function.size));
  return function;
}

std::optional<uint64_t> UserBinary::MovableCodeOffset() const {
  const std::string answer = symbolizer_->Ask(*file_, "movable_code", "").value_or("");
  WireReader reply(answer);
  return reply.Number(1) != 0 ? std::optional(reply.Number(bytes_)) : std::nullopt;
}

StatusOr<std::vector<UsdtProbe>> UserBinary::UsdtProbes() const {
  ASSIGN_OR_RETURN(auto probes,
                   AskFor<std::vector<UsdtProbe>>(*symbolizer_, *file_, kUsdtRequest, {}));
  for (const UsdtProbe& probe : probes) {
    RETURN_IF_ERROR(CheckInside(probe.file_offset, 1));
    RETURN_IF_ERROR(CheckInside(probe.semaphore_offset, sizeof(uint16_t)));
    if (probe.shared_page) RETURN_IF_ERROR(CheckInside(probe.shared_page->startup_offset, 1));
  }
  return probes;
}

}  // namespace tracerd::inline stacks
