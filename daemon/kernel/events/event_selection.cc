#include "daemon/kernel/events/event_selection.h"

#include "daemon/kernel/probes/kprobe_plan.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "daemon/kernel/tracefs/tracepoint_scope.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/wording.h"
#include "lib/tracefmt/filter.h"

namespace tracerd::inline kernel_events {
namespace {

class Selector {
 public:
  Selector(const SourceContext& context, SelectUserProbe select_user_probe)
      : context_(context),
        select_user_probe_(std::move(select_user_probe)),
        planner_(context.caller) {}

  Status Add(const v1::EventSelector& selector) {
    RETURN_IF_ERROR(WithContext(CheckFilterText(selector.filter()), "the filter"));
    ASSIGN_OR_RETURN(std::vector<SelectedEvent> matches, IsProbeName(selector.name())
                                                             ? FindProbes(selector.name())
                                                             : FindTracepoints(selector.name()));
    const std::string_view filter = Trim(selector.filter()) == "0" ? "" : Trim(selector.filter());
    Status unknown_field;
    std::optional<std::string> last_kept;
    for (SelectedEvent& event : matches) {
      const Status status = WithContext(CheckFilter(selector.filter(), event),
                                        "the filter for " + Printable(event.name));
      // Leaving the event unfiltered, as the kernel does for a subsystem, would trace too much.
      if (absl::IsNotFound(status)) {
        if (unknown_field.ok()) unknown_field = Invalid("{}", MessageOf(status));
        // A function's calls that end at a jump are a second event of its name, with a note of
        // their own.
        if (!event.user_event || event.name != last_kept)
          unfiltered_.push_back(Printable(event.name));
        continue;
      }
      RETURN_IF_ERROR(status);
      event.filter = filter.empty() ? "" : FilterForKernel(selector.filter(), event.format);
      event.optional = matches.size() > 1;
      last_kept = event.name;
      Merge(std::move(event));
    }
    return last_kept ? OkStatus() : unknown_field;
  }

  EventSelection Finish() {
    NoteSome(context_.grant, "skipped_events", "left out, for lacking a field of the filter",
             unfiltered_);
    NoteSome(context_.grant, "skipped_probes", "not probed", planner_.skipped());
    return std::move(selection_);
  }

 private:
  // A filter that only the kernel can evaluate is accepted here, if the kernel will be given it to
  // check.
  Status CheckFilter(const std::string& filter, const SelectedEvent& event) const {
    Status status = Filter::Parse(filter, event.format).status();
    const bool kernel_only =
        absl::IsUnimplemented(status) ||
        (absl::IsInvalidArgument(status) && filter.find("CPUS{") != std::string::npos);
    return kernel_only && PermissionsOf(context_.caller).use_kernel_filters && !event.user_event
               ? OkStatus()
               : status;
  }

  StatusOr<std::vector<SelectedEvent>> FindTracepoints(const std::string& pattern) const {
    ASSIGN_OR_RETURN(const std::vector<Tracepoint> tracepoints,
                     MatchTracepointsFor(context_.caller, pattern));
    std::vector<SelectedEvent> events;
    for (const Tracepoint& tracepoint : tracepoints) {
      ASSIGN_OR_RETURN(EventFormat format, LoadEventFormat(tracepoint));
      events.push_back({tracepoint.name(), tracepoint, std::move(format)});
    }
    return events;
  }

  StatusOr<std::vector<SelectedEvent>> FindProbes(const std::string& text) {
    if (const auto known = defined_.find(text); known != defined_.end()) return known->second;
    ASSIGN_OR_RETURN(const ProbeName probe, ParseProbeName(text));
    ASSIGN_OR_RETURN(defined_[text],
                     probe.is_kernel() ? DefineKprobes(probe) : select_user_probe_(probe));
    return defined_[text];
  }

  StatusOr<std::vector<SelectedEvent>> DefineKprobes(const ProbeName& probe) {
    ASSIGN_OR_RETURN(const std::vector<PlannedKprobe> plans, planner_.Plan(probe));
    ASSIGN_OR_RETURN(selection_.allowances.emplace_back(),
                     context_.quotas.Acquire(context_.caller, Resource::kProbes, plans.size()));
    const auto when = probe.is_return() ? ProbeDefinition::kOnReturn : ProbeDefinition::kOnHit;
    std::vector<SelectedEvent> events;
    Status refusal;
    for (const PlannedKprobe& plan : plans) {
      StatusOr<ProbeDefinition> defined = ProbeDefinition::Define({plan.site}, when);
      if (!defined.ok()) {
        refusal = defined.status();
        planner_.skipped().push_back(
            fmt::format("{} ({})", Printable(plan.name), MessageOf(refusal)));
        continue;
      }
      events.push_back({plan.name, defined->tracepoint(), defined->format()});
      selection_.probes.push_back(*std::move(defined));
    }
    if (events.empty()) return refusal;
    return events;
  }

  void Merge(SelectedEvent event) {
    const auto [position, is_new] =
        positions_.try_emplace({event.format.id, event.user_event}, selection_.events.size());
    if (is_new) {
      selection_.events.push_back(std::move(event));
      return;
    }
    SelectedEvent& first = selection_.events[position->second];
    first.optional &= event.optional;
    first.filter = first.filter.empty() || event.filter.empty()
                       ? ""
                       : fmt::format("({}) || ({})", first.filter, event.filter);
  }

  const SourceContext& context_;
  const SelectUserProbe select_user_probe_;
  KprobePlanner planner_;
  EventSelection selection_;
  std::map<std::pair<uint32_t, std::optional<size_t>>, size_t> positions_;
  StringMap<std::vector<SelectedEvent>> defined_;
  std::vector<std::string> unfiltered_;
};

}  // namespace

void EventSelection::ReportMissedHits(BatchBuilder& builder, v1::Totals& totals) const {
  std::vector<const ProbeDefinition*> all;
  all.reserve(probes.size());
  for (const ProbeDefinition& probe : probes) all.push_back(&probe);
  const uint64_t missed = CountMissedHits(all);
  if (missed == 0) return;
  // The kernel counts missed hits before it applies the task list or the filter.
  AddTotal(totals, "missed_probe_hits", missed);
  builder.AddLoss(kKernelStage, std::nullopt, NowNs());
  builder.AddNote("missed_probe_hits",
                  fmt::format("the kernel could not record {} hits of kprobes, counted over the "
                              "whole host",
                              missed));
}

bool SelectsUserProbes(const v1::EventsSpec& spec) {
  return std::ranges::any_of(spec.select(), [](const v1::EventSelector& selector) {
    const StatusOr<ProbeName> probe = ParseProbeName(selector.name());
    return probe.ok() && !probe->is_kernel();
  });
}

StatusOr<EventSelection> SelectEvents(const SourceContext& context,
                                      SelectUserProbe select_user_probe) {
  const v1::EventsSpec& spec = context.spec.events();
  if (spec.select().empty())
    return Invalid("no events are selected: name some, such as sched:sched_switch");
  Selector selector(context, std::move(select_user_probe));
  for (const v1::EventSelector& select : spec.select()) RETURN_IF_ERROR(selector.Add(select));
  return selector.Finish();
}

DecoderOptions DecoderOptionsFor(const Caller& caller, bool stack, bool user_stack) {
  DecoderOptions options{.stack = stack, .user_stack = user_stack};
  if (PermissionsOf(caller).see_kernel_addresses) {
    options.read_kernel_strings = [] { return ReadTracefs("printk_formats").value_or(""); };
  }
  return options;
}

void NoteSome(v1::Grant& grant, std::string_view code, std::string_view what,
              const std::vector<std::string>& items) {
  if (items.empty()) return;
  *grant.add_notes() = MakeNote(code, fmt::format("{}: {}", what, ListSome(items, ", ")));
}

}  // namespace tracerd::inline kernel_events
