#include <unistd.h>

#include <mutex>

#include "client/cli/verb.h"
#include "client/connection/each_host.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

// A host's name holds nothing that needs escaping in a label.
std::string WithHostLabel(std::string_view text, const std::string& host) {
  std::string labelled;
  for (const std::string_view line : Lines(text)) {
    const size_t end = line.find_first_of("{ ");
    if (line.starts_with('#') || end == std::string_view::npos) continue;
    labelled += fmt::format("{}{{host=\"{}\"{}{}\n", line.substr(0, end), host,
                            line[end] == '{' ? "," : "} ", line.substr(end + 1));
  }
  return labelled;
}

Status PrintReadings(Connection& connection, const v1::MetricsRequest& request, bool label,
                     std::mutex& output) {
  const auto call = connection.Stream("Metrics", request);
  std::string text;
  v1::Chunk chunk;
  for (std::string bytes; call->Read(bytes);) {
    if (!chunk.ParseFromString(bytes)) return Corrupt("the daemon's answer does not parse");
    text += chunk.data();
    if (!chunk.last()) continue;
    if (label) text = WithHostLabel(text, connection.host());
    if (request.interval_ns() != 0) text += '\n';
    const std::lock_guard lock(output);
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, std::exchange(text, "")));
  }
  return call->Finish();
}

StatusOr<int> ShowMetrics(const Arguments& arguments) {
  v1::MetricsRequest request;
  ASSIGN_OR_RETURN(
      const uint64_t interval_ns,
      arguments.DurationNs("interval", arguments.Has("watch") ? 5 * kSecond : 0, kMillisecond));
  request.set_interval_ns(interval_ns);
  ASSIGN_OR_RETURN(const auto connections, ConnectAll(arguments));
  std::mutex output;
  return JudgeHosts(connections, OnEachHost(connections.size(), [&](size_t i) {
                      return PrintReadings(*connections[i], request, connections.size() > 1,
                                           output);
                    }));
}

const Registered<Verb> kMetrics(
    {.name = "metrics",
     .summary = "print what the daemon publishes, in Prometheus's text format",
     .options =
         [] {
           return std::vector<Option>{
               {"watch", 0, "", "print them again every 5 seconds"},
               {"interval", 'I', "TIME", "print them again at this interval"}};
         },
     .run = ShowMetrics,
     .question = Question::kWhatKeepsRunning});

}  // namespace
}  // namespace tracerd::inline commands
