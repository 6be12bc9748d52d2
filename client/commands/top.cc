
#include "client/commands/measure.h"
#include "client/commands/sampling_options.h"
#include "client/commands/session_options.h"
#include "client/reports/listing.h"
#include "client/reports/top_view.h"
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

StatusOr<int> Top(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const uint64_t interval_ns,
                   arguments.DurationNs("interval", 2 * kSecond, kMillisecond));
  if (interval_ns < 100 * kMillisecond) return Invalid("--interval must be at least 100ms");
  Measurement measurement;
  measurement.spec.mutable_target()->set_all(true);
  RETURN_IF_ERROR(AddSampleSources(arguments, measurement.spec));
  for (v1::SourceSpec& source : *measurement.spec.mutable_sources()) {
    if (!arguments.Has("freq") && !arguments.Has("count") && !source.samples().off_cpu()) {
      source.mutable_samples()->set_frequency(kDefaultFrequency);
    }
  }
  measurement.spec.add_sources()->mutable_counters()->set_interval_ns(interval_ns);
  measurement.make_view = [interval_ns](Output& out, Connection& first_host) {
    return MakeTopView(out,
                       {interval_ns, [&first_host](Output& to) { WriteSessions(first_host, to); }});
  };
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kTop(
    {.name = "top",
     .summary =
         "show the hottest functions, counters and sessions, live; of the whole host by default",
     .takes_command = true,
     .options =
         [] {
           return JoinOptions({{{"interval", 'I', "TIME", "how often to redraw (default 2s)"}},
                               SamplingOptions(),
                               SessionOptions()});
         },
     .run = Top,
     .question = Question::kWhereIsTheTime});

}  // namespace
}  // namespace tracerd::inline commands
