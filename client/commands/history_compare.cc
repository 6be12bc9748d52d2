#include "client/commands/history_compare.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/cli/terminal.h"
#include "client/connection/each_host.h"
#include "client/reports/profile/diff_view.h"
#include "client/reports/profile/recorded_profile.h"
#include "lib/formats/utc_time.h"
#include "lib/stream/message_parser.h"
#include "lib/stream/reader.h"

namespace tracerd::inline commands {
namespace {

using Connections = std::vector<std::unique_ptr<Connection>>;

class WindowFold : public ProfileFold {
 public:
  using ProfileFold::ProfileFold;

  void OnHeader(const StreamInfo& stream) override {
    header = stream.header;
    readers = std::max(readers, ReadersOfScope(header.scope()));
    ProfileFold::OnHeader(stream);
  }
  void OnNote(const StreamInfo& stream, const v1::Note& note) override {
    PrintNote(stream.host.empty() ? note.text() : stream.host + ": " + note.text());
  }

  v1::Header header;
  Readers readers = Readers::kUsual;
};

// A host that is on one side only would look like a change, so any failure is the whole's.
StatusOr<RecordedProfile> ReadProfile(const Connections& connections,
                                      const v1::ReadHistoryRequest& request,
                                      const FoldOptions& options) {
  const auto fold = std::make_shared<WindowFold>(options);
  StreamReader reader(*fold, connections.size(), connections.size() > 1);
  MessageParser parser;
  FoldLedger ledger;
  std::mutex mutex;
  const std::vector<Status> outcomes = OnEachHost(connections.size(), [&](size_t host) {
    const std::unique_ptr<StreamCall> call = connections[host]->Stream("ReadHistory", request);
    Status status;
    for (std::string bytes; call->Read(bytes);) {
      const std::lock_guard lock(mutex);
      const FoldLedger::Scope scope(&ledger);
      const v1::StreamMessage* message = parser.Parse(bytes);
      status.Update(message ? reader.Add(host, *message) : Corrupt("a message does not parse"));
      if (!status.ok()) call->Cancel();
    }
    status.Update(call->Finish());
    return connections.size() > 1 ? WithContext(status, connections[host]->host()) : status;
  });
  const std::string name = fmt::format("{} to {}", UtcTime(request.window().since_ns()),
                                       UtcTime(request.window().until_ns()));
  for (const Status& outcome : outcomes) RETURN_IF_ERROR(WithContext(outcome, name));
  RETURN_IF_ERROR(reader.Finish());
  return RecordedProfile{.path = name,
                         .header = fold->header,
                         .readers = fold->readers,
                         .profile = fold->Profiles().front(),
                         .fold = fold,
                         .ledger = std::move(ledger)};
}

}  // namespace

StatusOr<int> CompareWindows(const Arguments& arguments, v1::ReadHistoryRequest request) {
  if (!arguments.Has("since")) return Invalid("--compare needs a window; give --since too");
  if (arguments.Has("view") || arguments.Has("by")) {
    return Invalid(
        "--compare lists functions, and takes no --view or --by; narrow it with a target");
  }
  v1::HistoryWindow& window = *request.mutable_window();
  ASSIGN_OR_RETURN(const uint64_t earlier_ns, arguments.DurationNs("compare"));
  if (earlier_ns == 0 || earlier_ns >= window.since_ns()) {
    return Invalid("--compare takes how much earlier the other window is, such as 1h or 1d");
  }
  ASSIGN_OR_RETURN(ProfileSettings settings, ParseProfileSettings(arguments));
  ASSIGN_OR_RETURN(settings.sort, arguments.Choice("sort", {"self", "total"}, "self"));
  ASSIGN_OR_RETURN(const Connections connections, ConnectAll(arguments));
  request.set_summed(true);
  request.clear_sources();
  request.add_sources("samples");
  if (window.until_ns() == 0) window.set_until_ns(ClockNs(CLOCK_REALTIME));
  ASSIGN_OR_RETURN(const RecordedProfile after, ReadProfile(connections, request, settings.fold));
  // The history ends a few seconds before the present, and both windows should be as long.
  const uint64_t end_ns = after.profile.wall_start_ns + after.profile.duration_ns;
  if (connections.size() == 1) window.set_until_ns(std::min(window.until_ns(), end_ns));
  window.set_since_ns(window.since_ns() - earlier_ns);
  window.set_until_ns(window.until_ns() - earlier_ns);
  ASSIGN_OR_RETURN(const RecordedProfile before, ReadProfile(connections, request, settings.fold));
  RETURN_IF_ERROR(WriteOutputs(arguments, TableFormats({Format::kHtml, Format::kSvg}),
                               {&before, &after}, [&](Format format, Output& out) {
                                 WriteDiff(before.profile, after.profile, settings, format, out);
                               }));
  return 0;
}

}  // namespace tracerd::inline commands
