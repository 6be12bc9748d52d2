// tracerctl web: serves the page for history, sessions and files, until it is interrupted.
#include <unistd.h>

#include "client/cli/verb.h"
#include "client/commands/interrupts.h"
#include "client/reports/symbols/binary_finder.h"
#include "client/web/guards.h"
#include "client/web/loopback_server.h"
#include "client/web/site.h"
#include "lib/base/clock.h"

namespace tracerd::inline commands {
namespace {

StatusOr<int> Web(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const uint64_t duration_ns, arguments.DurationNs("duration", kNever));
  if (duration_ns == 0) return Invalid("--duration must be more than 0");
  ASSIGN_OR_RETURN(const auto server,
                   LoopbackServer::Listen(arguments.Text("listen", "127.0.0.1:0")));
  ASSIGN_OR_RETURN(auto catalog, SourceCatalog::Open(arguments));
  ASSIGN_OR_RETURN(const std::string token, MakeToken());
  Site site(std::move(catalog), token);

  InterruptCatcher catcher;
  catcher.KeepUntilExit();
  RETURN_IF_ERROR(
      WriteAll(STDOUT_FILENO, fmt::format("http://{}/?token={}\n", server->address(), token)));
  if (isatty(STDERR_FILENO)) PrintNote("open that address in a browser; Ctrl-C ends it");
  const uint64_t now_ns = NowNs();
  RETURN_IF_ERROR(
      server->Serve([&site](const HttpRequest& request) { return site.Answer(request); },
                    catcher.wakeup(), now_ns + std::min(duration_ns, kNever - now_ns)));
  return 0;
}

std::vector<Option> WebOptions() {
  return JoinOptions(
      {{{"listen", 0, "ADDRESS:PORT", "a loopback address (default 127.0.0.1, with any free port)"},
        {"duration", 0, "TIME", "stop serving after this long"}},
       BinarySearch::Options()});
}

const Registered<Verb> kWeb({.name = "web",
                             .summary = "explore history, sessions and files in a browser",
                             .operands = "[FILE...]",
                             .options = WebOptions,
                             .run = Web,
                             .question = Question::kWhatWasRecorded});

}  // namespace
}  // namespace tracerd::inline commands
