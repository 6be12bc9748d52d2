// tracerctl top: a screen to browse on a terminal, and elsewhere a page of text at each interval.
#include "client/cli/terminal.h"
#include "client/commands/interrupts.h"
#include "client/commands/measure.h"
#include "client/commands/sampling_options.h"
#include "client/commands/session_options.h"
#include "client/reports/listing.h"
#include "client/reports/top_view.h"
#include "client/top/top_screen.h"
#include "lib/base/clock.h"
#include "lib/spec/session_spec.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

constexpr uint32_t kDefaultFrequency = 199;
constexpr size_t kMaxSessionsShown = 6;

// Of the first host only: asking each in turn would hold up the screen.
void WriteSessions(Connection& connection, Output& out) {
  v1::ListSessionsResponse response;
  if (!connection.Call("ListSessions", v1::ListSessionsRequest(), response).ok()) return;
  Listing listing("session", {"session", "name", "state", "owner", "rows", "lost", "target"});
  for (size_t shown = 0; const v1::SessionInfo& session : response.sessions()) {
    if (++shown > kMaxSessionsShown) break;
    listing.Add(connection.host(),
                {session.id(), session.spec().name(), session.state(), session.owner(),
                 session.rows(), session.lost(), DescribeTarget(session.spec().target())});
  }
  listing.Write(Format::kText, out);
  if (const size_t all = response.sessions_size(); all > kMaxSessionsShown)
    out.Print("and {} more\n", all - kMaxSessionsShown);
}

// The screen browses whole processes on one host, in sessions of its own.
bool SuitsScreen(const Arguments& arguments, const v1::SessionSpec& samples) {
  for (const char* option : {"batch", "detach", "print-spec", "paused", "tid", "cpu"}) {
    if (arguments.Has(option)) return false;
  }
  return arguments.command.empty() && samples.sources_size() == 1 &&
         arguments.List("host").size() <= 1 && !arguments.Text("host").starts_with('@');
}

// Nothing if there can be no screen.
StatusOr<std::optional<int>> Browse(const Arguments& arguments, v1::SessionSpec samples,
                                    uint64_t interval_ns) {
  if (!SuitsScreen(arguments, samples) || !TerminalScreen::IsTerminal()) return std::nullopt;
  v1::SessionSpec usage;
  usage.add_sources()->mutable_usage()->set_interval_ns(interval_ns);
  RETURN_IF_ERROR(ApplySessionOptions(arguments, usage));
  RETURN_IF_ERROR(CheckSessionSpec(usage));
  *samples.mutable_buffers() = usage.buffers();
  ASSIGN_OR_RETURN(const std::unique_ptr<Connection> connection, Connect(arguments));
  const InterruptCatcher catcher;
  std::unique_ptr<TerminalScreen> screen = TerminalScreen::Open();
  if (screen == nullptr) return std::nullopt;
  const StatusOr<v1::Summary> summary =
      RunTopScreen(*screen, *connection, usage, samples, catcher.wakeup());
  screen.reset();
  // An older daemon has no source of usage.
  if (!summary.ok() && MessageOf(summary.status()).ends_with("upgrade the daemon"))
    return std::nullopt;
  RETURN_IF_ERROR(summary.status());
  if (summary->reason() == "error") return Failed("{}", summary->detail());
  if (!summary->reason().empty() && summary->reason() != "duration") {
    PrintNote(summary->detail().empty() ? "the session ended: " + summary->reason()
                                        : summary->detail());
  }
  return 0;
}

StatusOr<int> Top(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const uint64_t interval_ns,
                   arguments.DurationNs("interval", 2 * kSecond, kMillisecond));
  if (interval_ns < 100 * kMillisecond) return Invalid("--interval must be at least 100ms");
  Measurement measurement;
  RETURN_IF_ERROR(AddSampleSources(arguments, measurement.spec));
  for (v1::SourceSpec& source : *measurement.spec.mutable_sources()) {
    if (!arguments.Has("freq") && !arguments.Has("count") && !source.samples().off_cpu()) {
      source.mutable_samples()->set_frequency(kDefaultFrequency);
    }
  }
  ASSIGN_OR_RETURN(const std::optional<int> status,
                   Browse(arguments, measurement.spec, interval_ns));
  if (status) return *status;
  measurement.spec.mutable_target()->set_all(true);
  measurement.spec.add_sources()->mutable_counters()->set_interval_ns(interval_ns);
  measurement.make_view = [interval_ns](Output& out, Connection& first_host) {
    return MakeTopView(out,
                       {interval_ns, [&first_host](Output& to) { WriteSessions(first_host, to); }});
  };
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kTop(
    {.name = "top",
     .summary = "browse units, processes, threads, functions and callers, live",
     .takes_command = true,
     .options =
         [] {
           return JoinOptions({{{"interval", 'I', "TIME", "how often to redraw (default 2s)"},
                                {"batch", 'b', "",
                                 "print counters, functions and sessions, in place of the screen"}},
                               SamplingOptions(),
                               SessionOptions()});
         },
     .run = Top,
     .question = Question::kWhereIsTheTime});

}  // namespace
}  // namespace tracerd::inline commands
