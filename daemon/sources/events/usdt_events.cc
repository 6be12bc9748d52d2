#include "daemon/sources/events/usdt_events.h"

#include <map>

#include "daemon/kernel/probes/probed_files.h"
#include "daemon/kernel/tracefs/probe_architecture.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::events {
namespace {

StatusOr<std::vector<ProbeFetch>> PlanUsdtFetches(const ProbeName& probe, const UsdtProbe& note,
                                                  std::vector<std::string>& skipped) {
  const auto arguments = ParseUsdtArguments(HostProbeArchitecture(), note.arguments);
  std::vector<ProbeFetch> fetches;
  for (size_t i = 0; !probe.has_values && i < arguments.size(); ++i) {
    if (arguments[i]) {
      fetches.push_back(*arguments[i]);
    } else {
      skipped.push_back(
          fmt::format("arg{} of {} (the kernel cannot fetch it)", i + 1, Printable(note.name)));
    }
  }
  for (const ProbeValue& value : probe.values) {
    const size_t number = value.source.starts_with("arg")
                              ? ParseInteger<size_t>(value.source.substr(3)).value_or(0)
                              : 0;
    if (number == 0 || number > arguments.size() || !value.members.empty()) {
      return Invalid("{} has {} arguments, named arg1 and so on, and without members",
                     Printable(note.name), arguments.size());
    }
    if (!arguments[number - 1]) {
      return Unsupported("the kernel cannot fetch {} from '{}'", value.source,
                         Printable(note.arguments));
    }
    ProbeFetch& fetch = fetches.emplace_back(*arguments[number - 1]);
    fetch.name = value.name;
    if (!value.type.empty()) fetch.type = value.type;
    if (fetch.type.ends_with("string")) fetch.loads.push_back(0);
  }
  return fetches;
}

void AddHook(const SourceContext& context, const UserBinary& file,
             const std::vector<UsdtProbe>& markers, UsdtPlan& plan) {
  if (markers.empty()) return;
  auto hook = MakeSemaphoreHook(context.caller, file, markers);
  if (hook.ok()) return plan.hooks.push_back(*std::move(hook));
  *context.grant.add_notes() = MakeNote(
      "usdt_semaphores",
      fmt::format("the markers of {} stay silent in a process that loads it from now on, since "
                  "their semaphores cannot be raised: {}",
                  Printable(file.path()), MessageOf(hook.status())));
}

}  // namespace

StatusOr<UsdtPlan> PlanUsdtEvents(const SourceContext& context, Symbolizer& symbolizer,
                                  const ProbeName& probe) {
  UsdtPlan plan;
  ASSIGN_OR_RETURN(plan.files, FindProbedFiles(context, symbolizer, probe.target.path));
  // The sites of one event must agree on their fields, and a marker's sites need not.
  std::map<std::pair<std::string, std::string>, std::vector<ProbeSite>> by_event;
  std::vector<std::string> known;
  for (const UserBinary& file : plan.files) {
    ASSIGN_OR_RETURN(const std::vector<UsdtProbe> notes, file.UsdtProbes());
    std::vector<UsdtProbe> on_shared_pages;
    for (const UsdtProbe& note : notes) {
      known.push_back(Printable(note.provider + ":" + note.name));
      if (!GlobMatches(probe.provider, note.provider) ||
          !GlobMatches(probe.target.function, note.name)) {
        continue;
      }
      ASSIGN_OR_RETURN(std::vector<ProbeFetch> fetches, PlanUsdtFetches(probe, note, plan.skipped));
      std::string fields;
      for (const ProbeFetch& fetch : fetches)
        fields += fmt::format("{}:{} ", fetch.name, fetch.type);
      by_event[{fmt::format("usdt:{}:{}", probe.target.path, known.back()), fields}].push_back(
          {.file = file.fd(),
           .file_offset = note.file_offset,
           .semaphore_offset = note.semaphore_offset,
           .fetches = std::move(fetches)});
      if (note.shared_page) on_shared_pages.push_back(note);
    }
    AddHook(context, file, on_shared_pages, plan);
  }
  if (by_event.empty()) {
    const std::string wanted = probe.provider + ":" + probe.target.function;
    return NotFound("{} has no USDT probe '{}'{}", Printable(plan.files.front().path()),
                    Printable(wanted), DidYouMean(wanted, known));
  }
  for (auto& [key, sites] : by_event) plan.events.push_back({key.first, std::move(sites)});
  return plan;
}

}  // namespace tracerd::sources::events
