#include "daemon/sources/events/user_events.h"

namespace tracerd::sources::events {

StatusOr<std::vector<SelectedEvent>> UserEvents::Select(const ProbeName& probe) {
  return probe.kind == ProbeName::kUsdt ? SelectMarkers(probe) : SelectFunctions(probe);
}

StatusOr<std::vector<SelectedEvent>> UserEvents::SelectFunctions(const ProbeName& probe) {
  Functions functions;
  ASSIGN_OR_RETURN(functions.events, FunctionEvents::Plan(context_, symbolizer_, probe));
  const CallPlan& plan = functions.events->plan();
  ASSIGN_OR_RETURN(const EventFormat full, functions.events->Format(/*has_values=*/true));
  EventFormat bare;
  if (!plan.ending_at_jumps.empty()) {
    ASSIGN_OR_RETURN(bare, functions.events->Format(/*has_values=*/false));
  }

  std::vector<SelectedEvent> selected;
  // A function's clones, and its copies in several files, share its events.
  std::map<std::pair<std::string, bool>, size_t> numbers;
  const auto event_for = [&](const PlannedFunction& function, bool has_values) {
    const std::string name = probe.EventName(function.name);
    const auto [entry, is_new] = numbers.try_emplace({name, has_values}, events_);
    if (is_new) {
      selected.push_back(
          {.name = name, .format = has_values ? full : bare, .user_event = events_++});
    }
    return entry->second;
  };
  for (const PlannedFunction& function : plan.functions) {
    const bool may_jump = std::ranges::any_of(function.sites, [&](size_t site) {
      return plan.sites[site].exit == PlannedSite::kJumpAway;
    });
    functions.with_values.push_back(event_for(function, true));
    functions.without_values.push_back(event_for(function, !may_jump));
  }
  for (const std::string& item : plan.SkippedWithReasons()) skipped_.push_back(Printable(item));
  for (const std::string& name : plan.ending_at_jumps) ending_at_jumps_.push_back(Printable(name));
  functions_.push_back(std::move(functions));
  return selected;
}

StatusOr<std::vector<SelectedEvent>> UserEvents::SelectMarkers(const ProbeName& probe) {
  Markers markers{.first_event = events_};
  ASSIGN_OR_RETURN(markers.plan, PlanUsdtEvents(context_, symbolizer_, probe));
  RETURN_IF_ERROR(
      context_.quotas.Acquire(context_.caller, Resource::kProbes, markers.plan.events.size())
          .status());
  std::vector<SelectedEvent> selected;
  for (const UsdtEvent& event : markers.plan.events) {
    // It is defined only for its format, which lacks the field that a planting adds.
    ASSIGN_OR_RETURN(const ProbeDefinition model, ProbeDefinition::Define({event.sites.front()}));
    selected.push_back({.name = event.name, .format = model.format(), .user_event = events_++});
  }
  std::ranges::copy(markers.plan.skipped, std::back_inserter(skipped_));
  markers_.push_back(std::move(markers));
  return selected;
}

UprobeLayout UserEvents::MakeLayout(const std::vector<SelectedEvent>& selected,
                                    const PerfEventRequest& recorded, PerfRequest& request) {
  UprobeLayout layout;
  const auto add_recorded_event = [&] {
    layout.events.push_back({.recorded_as = request.events.size()});
    request.events.push_back(recorded);
    return layout.events.size() - 1;
  };
  for (Functions& functions : functions_) {
    functions.layout_event = add_recorded_event();
    functions.first_site = layout.sites.size();
    functions.events->AddTo(layout, functions.layout_event);
    origins_.resize(layout.sites.size(), {&functions});
  }
  for (const Markers& markers : markers_) {
    for (size_t i = 0; i < markers.plan.events.size(); ++i) {
      const size_t number = markers.first_event + i;
      if (std::ranges::count(selected, number, &SelectedEvent::user_event) == 0) continue;
      const size_t event = add_recorded_event();
      layout.owners.push_back({markers.plan.events[i].name});
      for (const ProbeSite& site : markers.plan.events[i].sites) {
        layout.owners.back().sites.push_back(layout.sites.size());
        layout.sites.push_back({event, site});
      }
      origins_.resize(layout.sites.size(), {.event = number});
    }
    std::ranges::copy(markers.plan.files, std::back_inserter(layout.files));
    for (const SemaphoreHook& hook : markers.plan.hooks) {
      layout.AddHold(hook.hold, ThreadHold::kAlways, {hook.site});
      origins_.emplace_back();
    }
  }
  NoteSome(context_.grant, "skipped_probes", "not probed", skipped_);
  NoteSome(context_.grant, "ends_at_tail_call",
           "a call that leaves by a jump through a pointer or to another file has its event at the "
           "jump, without values, and a filter on values leaves it out; that can happen in",
           ending_at_jumps_);
  return layout;
}

void UserEvents::ReadFormats(const UserProbes& probes) {
  for (Functions& functions : functions_) {
    functions.events->SetRecordedFormat(probes.format(functions.layout_event));
  }
}

void UserEvents::OnHit(const PerfSample& sample, size_t site, const Emit& emit) {
  const auto [functions, event] = origins_[site];
  if (functions == nullptr) return emit(event, sample.raw);
  functions->events->OnHit(
      sample, site - functions->first_site,
      [&emit, of = functions](uint32_t function, bool has_values, std::string_view record) {
        emit((has_values ? of->with_values : of->without_values)[function], record);
      });
}

void UserEvents::OnChange(const TaskChange& change) {
  for (Functions& functions : functions_) functions.events->OnChange(change);
}

void UserEvents::Forget() {
  for (Functions& functions : functions_) functions.events->Forget();
}

}  // namespace tracerd::sources::events
