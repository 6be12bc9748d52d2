#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "client/cli/exit_status.h"
#include "client/cli/habits.h"
#include "client/cli/parser.h"
#include "client/cli/terminal.h"
#include "client/connection/connection.h"
#include "lib/base/fd.h"
#include "lib/base/locks.h"
#include "tracerd/version.h"

namespace tracerd {
namespace {

StatusOr<int> Print(const std::string& text) {
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
  return 0;
}

StatusOr<int> Dispatch(const std::vector<std::string>& words, Arguments& arguments) {
  const std::vector<Option> common =
      JoinOptions({ConnectionOptions(), {{"help", 'h', "", "show this help"}}});
  const std::vector<Option> leading =
      JoinOptions({common, {{"version", 0, "", "show the version"}}});
  RETURN_IF_ERROR(ParseWords(words, leading, /*stop_at_operand=*/true, arguments));
  std::vector<std::string> rest = std::exchange(arguments.command, {});
  if (arguments.Has("version")) return Print(fmt::format("tracerctl {}\n", kVersion));
  if (!rest.empty() && rest.front() == "help") {
    rest.erase(rest.begin());
    arguments.options.push_back({"help"});
  }
  if (rest.empty()) {
    if (arguments.Has("help")) return Print(ProgramHelp(leading));
    WriteAll(STDERR_FILENO, ProgramHelp(leading)).IgnoreError();
    return kWrongUsage;
  }

  ASSIGN_OR_RETURN(const Verb* verb, FindVerb(rest.front()));
  rest.erase(rest.begin());
  const std::vector<Option> options =
      JoinOptions({verb->options ? verb->options() : std::vector<Option>(), common});
  // As in perf, "--" may be left out where a word can only be the command.
  RETURN_IF_ERROR(ParseWords(rest, WithHabits(*verb, options),
                             verb->takes_command && verb->operands.empty(), arguments));
  if (arguments.Has("help")) return Print(VerbHelp(*verb, options));
  RETURN_IF_ERROR(TranslateHabits(*verb, options, arguments));
  if (!verb->takes_command) {
    arguments.operands.insert(arguments.operands.end(), arguments.command.begin(),
                              arguments.command.end());
    arguments.command.clear();
  }
  if (verb->operands.empty() && !arguments.operands.empty()) {
    return Invalid("unexpected '{}'; see tracerctl {} --help", arguments.operands.front(),
                   verb->name);
  }
  arguments.input_files = arguments.operands;
  arguments.input_files.resize(std::min(arguments.operands.size(), verb->input_files));
  return verb->run(arguments);
}

// Were one of them closed, the daemon's socket or a file would take its number, and be printed to.
// The stand-ins fail every write, and a command finds them closed as they were.
void ReserveStandardFds() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

int Main(const std::vector<std::string>& words) {
  StopCheckingLockOrder();
  ReserveStandardFds();
  signal(SIGPIPE, SIG_IGN);
  // An output that reaches `ulimit -f` then fails like a full disk. A command does not inherit a
  // handler, as it would SIG_IGN.
  if (signal(SIGXFSZ, [](int) {}) == SIG_IGN) signal(SIGXFSZ, SIG_IGN);
  Arguments arguments;
  const StatusOr<int> status = Dispatch(words, arguments);
  if (status.ok()) return *status;
  // Whoever read the output has all that they wanted, as with `| head`.
  if (ErrnoOf(status.status()) == EPIPE) return 0;
  PrintNote(MessageOf(status.status()));
  if (absl::IsInvalidArgument(status.status())) return kWrongUsage;
  return arguments.command.empty() ? kFailure : kTracingFailed;
}

}  // namespace
}  // namespace tracerd

int main(int argc, char** argv) { return tracerd::Main({argv + 1, argv + argc}); }
