#include "daemon/kernel/pmu/event_spec.h"

#include "daemon/kernel/pmu/event_modifiers.h"
#include "daemon/kernel/pmu/event_terms.h"
#include "daemon/kernel/pmu/model_events.h"
#include "daemon/kernel/pmu/pmu.h"
#include "lib/base/text.h"
#include "lib/perf/generic_events.h"
#include "lib/perf/perf_attr.h"

namespace tracerd::inline pmu {
namespace {

// Enough for every tracepoint of a kernel, and few enough that globs cannot fill the memory.
constexpr size_t kMaxEvents = 8192;
constexpr size_t kMaxListBytes = 64 * 1024;

PerfEvent MakeEvent(std::string name, const perf_event_attr& attr) {
  return {.name = std::move(name), .encodings = {{.attr = attr}}};
}

class Resolver {
 public:
  Resolver(const Caller& caller, std::string_view list, const EventNames& names)
      : caller_(caller), list_(list), names_(names), pmus_(ListPmus(names.pmu_directory)) {
    for (const Pmu& pmu : pmus_) {
      if (pmu.core) cores_.push_back(&pmu);
    }
  }

  Status AddGroup(const EventGroupText& text, std::vector<EventGroup>& groups) {
    EventGroup group;
    const bool stays_whole = text.events.size() > 1;
    for (const EventText& member : text.events) {
      implied_modifiers_.clear();
      ASSIGN_OR_RETURN(std::vector<PerfEvent> events, Resolve(member));
      if ((count_ += events.size()) > kMaxEvents) {
        return Exhausted("more than {} events were named; name fewer", kMaxEvents);
      }
      const std::string own = implied_modifiers_ + member.modifiers;
      for (PerfEvent& event : events) {
        ApplyModifiers(own, text.modifiers, group.empty(), event);
        RETURN_IF_ERROR(ApplyScope(caller_, pmus_, own + text.modifiers, event));
        for (EventEncoding& encoding : event.encodings) {
          encoding.attr.size = sizeof(perf_event_attr);
          if (IsClock(encoding.attr)) event.unit = "ns";
        }
        group.push_back(std::move(event));
        if (!stays_whole) groups.push_back(std::exchange(group, {}));
      }
    }
    if (stays_whole) groups.push_back(std::move(group));
    return OkStatus();
  }

 private:
  // Several only for a tracepoint glob.
  StatusOr<std::vector<PerfEvent>> Resolve(const EventText& text) {
    if (text.text.starts_with("mem:")) {
      ASSIGN_OR_RETURN(const perf_event_attr attr, EncodeBreakpoint(list_, text));
      return std::vector{MakeEvent(text.text, attr)};
    }
    PerfEvent event{.name = text.text};
    if (text.terms) {
      RETURN_IF_ERROR(EncodeWithTerms(text, event));
      return std::vector{event};
    }
    ASSIGN_OR_RETURN(const bool known, EncodeName(text, event));
    if (known) return std::vector{event};

    // What follows a known name and a colon can only be meant as modifiers.
    const size_t colon = text.name.find(':');
    const std::string head = text.name.substr(0, colon);
    const auto parts = Split(text.name, ':');
    const bool head_is_known = colon != std::string::npos && IsPortableName(head);
    Status failure = NotFound("");
    if (parts.size() == 2) {
      auto tracepoints = ResolveTracepoints(text);
      if (tracepoints.ok()) return tracepoints;
      failure = tracepoints.status();
    }
    if (head_is_known) {
      RETURN_IF_ERROR(
          CheckEventModifiers(list_, text.position + colon + 1, text.name.substr(colon + 1)));
      return EventSyntaxError(list_, text.position + text.name.size(), "one ':' too many");
    }

    const auto model = EncodeModelEvent(text.name);
    if (model.ok()) {
      EncodeModel(*model, event);
      return std::vector{event};
    }
    if (!absl::IsNotFound(model.status())) {
      return EventSyntaxError(list_, text.position, MessageOf(model.status()));
    }
    if (parts.size() == 3 && !parts[1].empty()) {
      RETURN_IF_ERROR(
          CheckEventModifiers(list_, text.position + text.name.rfind(':') + 1, parts[2]));
    }
    return parts.size() == 2 ? failure : UnknownName(text.name);
  }

  static bool IsPortableName(const std::string& name) {
    return FindGenericEvent(name) || ParseRawCode(name);
  }

  // A generic event, a raw code, or an event that some PMUs name in sysfs.
  StatusOr<bool> EncodeName(const EventText& text, PerfEvent& event) const {
    if (const GenericEvent* generic = FindGenericEvent(text.name)) {
      RETURN_IF_ERROR(EncodeGeneric(*generic, text.position, event));
    } else if (const auto code = ParseRawCode(text.name)) {
      EncodeRaw(*code, event);
    } else {
      const std::vector<EventTerm> alias = {{.name = text.name, .position = text.position}};
      for (const Pmu& pmu : pmus_) {
        if (!pmu.FindAlias(text.name)) continue;
        RETURN_IF_ERROR(EncodeTerms(list_, pmu, IsHybridCore(pmu), alias, event));
      }
    }
    return !event.encodings.empty();
  }

  Status EncodeWithTerms(const EventText& text, PerfEvent& event) const {
    std::vector<EventTerm> terms = *text.terms;
    RETURN_IF_ERROR(TakeCommonTerms(list_, terms, event));
    const std::vector<const Pmu*> pmus = MatchPmus(pmus_, text.name);
    if (pmus.empty()) return EncodeWithoutPmu(text, terms, event);

    Status failure;
    for (const Pmu* pmu : pmus) {
      // For these PMUs config1 is a pointer, which the kernel would follow in the daemon's memory.
      if (pmu->name == "kprobe" || pmu->name == "uprobe") {
        return EventSyntaxError(list_, text.position, "count a function with `tracerctl calls`");
      }
      failure.Update(EncodeTerms(list_, *pmu, IsHybridCore(*pmu), terms, event));
    }
    // On a hybrid CPU, one kind of core may lack a term or an event that the other has.
    return event.encodings.empty() ? failure : OkStatus();
  }

  Status EncodeWithoutPmu(const EventText& text, const std::vector<EventTerm>& terms,
                          PerfEvent& event) const {
    ASSIGN_OR_RETURN(const bool is_event, EncodeName(text, event));
    if (is_event && !terms.empty()) {
      return EventSyntaxError(list_, terms.front().position,
                              fmt::format("{} is not a PMU: its only term is name=", text.name));
    }
    if (is_event) return OkStatus();
    std::vector<std::string> names;
    for (const Pmu& pmu : pmus_) names.push_back(pmu.name);
    event.unsupported =
        fmt::format("this host has no PMU named {}{}", text.name, DidYouMean(text.name, names));
    return OkStatus();
  }

  bool IsHybridCore(const Pmu& pmu) const { return pmu.core && cores_.size() > 1; }

  Status EncodeGeneric(const GenericEvent& generic, size_t position, PerfEvent& event) const {
    if (cores_.size() < 2 || generic.type == PERF_TYPE_SOFTWARE) {
      event.encodings.push_back({.attr = {.type = generic.type, .config = generic.config}});
      return OkStatus();
    }
    for (const Pmu* core : cores_) {
      if (const std::string alias = ArmEventName(generic); core->FindAlias(alias)) {
        RETURN_IF_ERROR(EncodeTerms(list_, *core, /*shares_cpus=*/true,
                                    {{.name = alias, .position = position}}, event));
        continue;
      }
      const uint64_t config = generic.config | uint64_t{core->type} << PERF_PMU_TYPE_SHIFT;
      event.encodings.push_back({.attr = {.type = generic.type, .config = config},
                                 .pmu = core->name,
                                 .cpus = core->cpus});
    }
    return OkStatus();
  }

  void EncodeRaw(uint64_t code, PerfEvent& event) const {
    if (cores_.size() < 2)
      return event.encodings.push_back({.attr = {.type = PERF_TYPE_RAW, .config = code}});
    for (const Pmu* core : cores_) {
      event.encodings.push_back(
          {.attr = {.type = core->type, .config = code}, .pmu = core->name, .cpus = core->cpus});
    }
  }

  void EncodeModel(const ModelEncoding& model, PerfEvent& event) {
    EventEncoding encoding{.attr = {.type = model.type, .config = model.configs[0]}};
    encoding.attr.config1 = model.configs[1];
    encoding.attr.config2 = model.configs[2];
    if (model.exclude_user != model.exclude_kernel) {
      implied_modifiers_ = model.exclude_user ? "k" : "u";
    }
    for (const Pmu& pmu : pmus_) {
      if (pmu.type != model.type) continue;
      encoding.pmu = pmu.name;
      encoding.host_wide = pmu.host_wide;
      if (pmu.host_wide || IsHybridCore(pmu)) encoding.cpus = pmu.cpus;
    }
    event.encodings.push_back(std::move(encoding));
  }

  StatusOr<std::vector<PerfEvent>> ResolveTracepoints(const EventText& text) const {
    ASSIGN_OR_RETURN(const auto tracepoints, names_.find_tracepoints(caller_, text.name));
    std::vector<PerfEvent> events;
    for (const NamedTracepoint& tracepoint : tracepoints) {
      events.push_back(MakeEvent(tracepoint.name + text.text.substr(text.name.size()),
                                 {.type = PERF_TYPE_TRACEPOINT, .config = tracepoint.id}));
    }
    return events;
  }

  Status UnknownName(const std::string& name) const {
    std::vector<std::string> names;
    for (const GenericEvent& event : GenericEvents()) names.push_back(event.name);
    for (const Pmu& pmu : pmus_) {
      for (std::string& alias : pmu.AliasNames()) names.push_back(std::move(alias));
    }
    for (ModelEvent& event : ListModelEvents()) names.push_back(std::move(event.name));
    const std::string shown = name.substr(0, 200);
    const std::string nearest = DidYouMean(shown, names);
    return NotFound("no event is named '{}'{}", shown,
                    nearest.empty() ? "; see `tracerctl list counters`" : nearest);
  }

  const Caller& caller_;
  std::string_view list_;
  const EventNames& names_;
  const std::vector<Pmu> pmus_;
  std::vector<const Pmu*> cores_;
  size_t count_ = 0;
  // libpfm4's own ":u=1" and ":k=1", for the event being resolved.
  std::string implied_modifiers_;
};

}  // namespace

StatusOr<std::vector<EventGroup>> ResolveEvents(const Caller& caller, std::string_view specs,
                                                const EventNames& names) {
  if (specs.size() > kMaxListBytes) {
    return Invalid("a list of events is at most {} bytes long", kMaxListBytes);
  }
  ASSIGN_OR_RETURN(const auto texts, ParseEventList(specs));
  Resolver resolver(caller, specs, names);
  std::vector<EventGroup> groups;
  for (const EventGroupText& text : texts) RETURN_IF_ERROR(resolver.AddGroup(text, groups));
  return groups;
}

StatusOr<PerfEvent> ResolveEvent(const Caller& caller, std::string_view spec,
                                 const EventNames& names) {
  ASSIGN_OR_RETURN(auto groups, ResolveEvents(caller, spec, names));
  if (groups.size() != 1 || groups.front().size() != 1) {
    return Invalid("'{}' names several events; name one", Printable(spec.substr(0, 200)));
  }
  return std::move(groups.front().front());
}

}  // namespace tracerd::inline pmu
