#include <span>

#include "client/cli/terminal.h"
#include "client/cli/verb.h"
#include "client/connection/each_host.h"
#include "client/reports/listing.h"
#include "lib/base/text.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

constexpr std::string_view kCategories[] = {"counters", "events", "functions", "probes", "options"};

StatusOr<int> List(const Arguments& arguments) {
  std::span<const std::string> operands = arguments.operands;
  // As in perf, a bare `list` gives what -e takes.
  std::vector<std::string> categories = {"counters", "events"};
  if (operands.size() > 1 ||
      (!operands.empty() &&
       std::count(std::begin(kCategories), std::end(kCategories), operands[0]))) {
    categories = {operands[0]};
    operands = operands.subspan(1);
  }
  if (operands.size() > 1)
    return Invalid("give one pattern, in quotes so that the shell leaves it alone");

  v1::ListRequest request;
  if (!operands.empty()) request.set_pattern(Printable(operands[0]));
  Listing listing("item", {"name", "kind", "description"});
  std::set<std::pair<std::string, std::string>> listed;
  int status = 0;
  for (const std::string& category : categories) {
    request.set_category(Printable(category));
    const auto add = [&](const std::string& host, const v1::ListResponse& response) {
      for (const v1::ListItem& item : response.items()) {
        // A tracepoint can be both counted and traced.
        if (categories.size() > 1 && !listed.emplace(host, item.name()).second) continue;
        listing.Add(host, {item.name(), item.kind(), item.description()});
      }
      if (response.omitted() > 0)
        PrintNote(fmt::format("{} more are left out; give a pattern", response.omitted()));
    };
    ASSIGN_OR_RETURN(const int asked,
                     AskEachHost<v1::ListResponse>(arguments, "List", request, add));
    status = std::max(status, asked);
  }
  RETURN_IF_ERROR(listing.Write(arguments));
  if (listing.empty()) PrintNote("nothing that you can use matches");
  return status;
}

const Registered<Verb> kList({.name = "list",
                              .summary = "list what you can measure",
                              .operands = fmt::format("[{}] [PATTERN]",
                                                      fmt::join(kCategories, "|")),
                              .options = Listing::Options,
                              .run = List,
                              .question = Question::kWhatWorksHere});

}  // namespace
}  // namespace tracerd::inline commands
