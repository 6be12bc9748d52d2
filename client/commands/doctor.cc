#include "client/cli/verb.h"
#include "client/connection/each_host.h"
#include "client/reports/listing.h"
#include "lib/base/text.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

StatusOr<int> Doctor(const Arguments& arguments) {
  Listing listing("finding", {"state", "name", "detail", "cure"});
  listing.PutLastColumnBelow();
  const auto add = [&](const std::string& host, const v1::DoctorResponse& response) {
    const v1::Host& machine = response.host();
    listing.Add(host, {"works", "daemon",
                       fmt::format("tracerd {} on {}: Linux {}, {}, {} CPUs",
                                   machine.daemon_version(), machine.name(), machine.kernel(),
                                   machine.architecture(), machine.cpus()),
                       ""});
    listing.Add(
        host, {"works", "access",
               fmt::format("you are {}, with scope {}", response.caller(), response.scope()), ""});
    for (const v1::Finding& finding : response.findings()) {
      listing.Add(host, {Lowercase(v1::Finding::State_Name(finding.state())), finding.name(),
                         finding.detail(), finding.cure()});
    }
  };
  ASSIGN_OR_RETURN(const int status,
                   AskEachHost<v1::DoctorResponse>(arguments, "Doctor", v1::DoctorRequest(), add));
  RETURN_IF_ERROR(listing.Write(arguments));
  return status;
}

const Registered<Verb> kDoctor(
    {.name = "doctor",
     .summary = "say what works on this host for you, what does not, and the cure",
     .options = Listing::Options,
     .run = Doctor,
     .question = Question::kWhatWorksHere});

}  // namespace
}  // namespace tracerd::inline commands
