// tracerd-symbols UID GID CACHE_BYTES: parses one caller's files for the daemon, which starts it.
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "daemon/stacks/channel.h"
#include "daemon/stacks/helper/sanitizer_hooks.h"
#include "daemon/stacks/helper/server.h"
#include "daemon/stacks/sandbox.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/binary/architecture.h"
#include "lib/binary/decoder_arm64.h"

namespace tracerd::inline stacks {
namespace {

// The daemon gives up on a request sooner. This is for a helper that has outlived its daemon.
constexpr unsigned kRequestSeconds = 60;

// If the sandbox could not be entered, that is the answer to every request.
void Serve(const Status& sandbox, size_t cache_bytes) {
  HelperServer server(cache_bytes);
  while (true) {
    Fd attached;
    const StatusOr<std::string> request = ReceiveHelperMessage(kHelperSocket, &attached, kNever);
    if (!request.ok()) return;
    alarm(kRequestSeconds);
    const std::string reply =
        sandbox.ok() ? server.Answer(*request, attached.get()) : EncodeReply(sandbox, "");
    alarm(0);
    if (!SendHelperMessage(kHelperSocket, reply, -1, kNever).ok()) return;
  }
}

// A library of the daemon may have left some open across the exec. glibc can close them in
// posix_spawn only from 2.34, and an older systemd's filter can refuse close_range.
Status CloseInheritedFiles() {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory("/proc/self/fd"));
  for (const std::string& name : names) {
    if (const int fd = ParseInteger<int>(name).value_or(0); fd > kHelperSocket) close(fd);
  }
  return OkStatus();
}

int Main(std::span<char*> words) {
  const auto number = [words](size_t index) {
    return words.size() == 4 ? ParseInteger<uint64_t>(words[index]) : std::nullopt;
  };
  if (!number(1) || !number(2) || !number(3)) {
    std::fputs("tracerd-symbols is started by tracerd, and has no use on its own\n", stderr);
    return 2;
  }
  // The sandbox would keep its library from being loaded.
  if (&HostArchitecture() == &kArm64) Arm64Decoder::Create().IgnoreError();
  Status sandbox = CloseInheritedFiles();
  if (sandbox.ok()) sandbox = EnterSandbox(*number(1), *number(2), PrepareSanitizer);
  Serve(sandbox.ok() ? sandbox
                     : absl::UnavailableError("the symbol helper failed: " + MessageOf(sandbox)),
        *number(3));
  CheckForLeaks();
  return 0;
}

}  // namespace
}  // namespace tracerd::inline stacks

// Exit handlers would make system calls that the sandbox refuses.
int main(int argc, char** argv) { _exit(tracerd::Main({argv, static_cast<size_t>(argc)})); }
