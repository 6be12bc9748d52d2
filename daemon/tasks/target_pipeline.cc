#include "daemon/tasks/target_pipeline.h"

#include <unistd.h>

#include <map>

#include "lib/base/fd.h"

namespace tracerd::inline tasks {
namespace {

// Such as "pipe:[1234]", at both of its ends. Empty for any other file.
std::string PipeAt(pid_t pid, int fd) {
  const std::string link =
      ReadLinkAt(AT_FDCWD, fmt::format("/proc/{}/fd/{}", pid, fd)).value_or("");
  return link.starts_with("pipe:") ? link : "";
}

std::vector<std::string> OutputPipes(pid_t pid) {
  std::vector<std::string> pipes = {PipeAt(pid, STDOUT_FILENO), PipeAt(pid, STDERR_FILENO)};
  std::erase(pipes, "");
  return pipes;
}

}  // namespace

std::set<pid_t> FindPipeReaders(pid_t writer, const std::vector<pid_t>& candidates) {
  std::vector<std::string> pipes = OutputPipes(writer);
  if (pipes.empty()) return {};
  std::map<std::string, std::vector<pid_t>> by_input;
  for (const pid_t pid : candidates) by_input[PipeAt(pid, STDIN_FILENO)].push_back(pid);
  std::set<pid_t> readers;
  for (size_t i = 0; i < pipes.size(); ++i) {
    for (const pid_t reader : std::exchange(by_input[pipes[i]], {})) {
      readers.insert(reader);
      for (std::string& pipe : OutputPipes(reader)) pipes.push_back(std::move(pipe));
    }
  }
  return readers;
}

}  // namespace tracerd::inline tasks
