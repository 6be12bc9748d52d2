#include <unistd.h>

#include "client/cli/terminal.h"
#include "client/cli/verb.h"
#include "client/connection/each_host.h"
#include "client/reports/destination.h"
#include "client/reports/listing.h"
#include "lib/base/text.h"
#include "lib/formats/utc_time.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

StatusOr<int> ListRecordings(const Arguments& arguments) {
  Listing listing("recording", {"name", "size_bytes", "saved"});
  const auto add = [&](const std::string& host, const v1::ListRecordingsResponse& response) {
    for (const v1::RecordingInfo& recording : response.recordings()) {
      listing.Add(host, {recording.name(), recording.size_bytes(), UtcTime(recording.saved_ns())});
    }
  };
  ASSIGN_OR_RETURN(const int status,
                   AskEachHost<v1::ListRecordingsResponse>(arguments, "ListRecordings",
                                                           v1::ListRecordingsRequest(), add));
  RETURN_IF_ERROR(listing.Write(arguments));
  if (listing.empty()) PrintNote("no recordings");
  return status;
}

StatusOr<int> Fetch(Arguments arguments, const v1::RecordingRequest& request) {
  if (arguments.All("output").size() > 1) return Invalid("fetch writes one file");
  ASSIGN_OR_RETURN(const auto connection, Connect(arguments));
  const auto call = connection->Stream("FetchRecording", request);
  std::string bytes;
  if (!call->Read(bytes)) return call->Finish();

  if (!arguments.Has("output")) {
    // Two hosts, or two users, can each have a recording of one name.
    if (access(request.name().c_str(), F_OK) == 0)
      return Failed("{0} exists here; give -o FILE.tracer, or -o {0} to replace it",
                    request.name());
    arguments.options.push_back({"output", request.name()});
  }
  arguments.options.push_back({"format", FormatName(Format::kRecording)});
  ASSIGN_OR_RETURN(const auto destinations, Destination::OpenAll(arguments));
  Destination& file = *destinations.front();
  if (file.format() != Format::kRecording)
    return Invalid("fetch writes a .tracer file, which `tracerctl report` converts");
  RETURN_IF_ERROR(file.Begin(Readers::kOwner));
  v1::Chunk chunk;
  do {
    if (!chunk.ParseFromString(bytes)) return Corrupt("the daemon's answer does not parse");
    file.out().Append(chunk.data());
    RETURN_IF_ERROR(file.out().Flush());
  } while (call->Read(bytes));
  RETURN_IF_ERROR(call->Finish());
  file.Keep();
  file.Close();
  RETURN_IF_ERROR(file.status());
  if (!file.is_stdout()) PrintNote("wrote " + file.name());
  return 0;
}

StatusOr<int> Recording(const Arguments& arguments) {
  const std::vector<std::string>& operands = arguments.operands;
  if (operands.empty() || (operands.size() == 1 && operands[0] == "list"))
    return ListRecordings(arguments);
  if (operands.size() != 2 || (operands[0] != "fetch" && operands[0] != "delete")) {
    return Invalid("give `list`, `fetch NAME` or `delete NAME`");
  }
  v1::RecordingRequest request;
  request.set_name(Printable(operands[1]));
  if (operands[0] == "fetch") return Fetch(arguments, request);
  return AskEachHost<v1::DeleteRecordingResponse>(arguments, "DeleteRecording", request,
                                                  [](const auto&, const auto&) {});
}

const Registered<Verb> kRecording(
    {.name = "recording",
     .summary = "list, fetch and delete what triggers and snapshots saved on the host",
     .operands = "list|fetch|delete [NAME]",
     .options = Listing::Options,
     .run = Recording,
     .question = Question::kWhatKeepsRunning});

}  // namespace
}  // namespace tracerd::inline commands
