#include "daemon/kernel/pmu/event_terms.h"

#include <linux/hw_breakpoint.h>

#include <set>

#include "lib/base/text.h"
#include "lib/perf/generic_events.h"

namespace tracerd::inline pmu {
namespace {

class TermEncoder {
 public:
  TermEncoder(std::string_view list, const Pmu& pmu, bool shares_cpus, PerfEvent& event)
      : list_(list), pmu_(pmu), shares_cpus_(shares_cpus), event_(event) {
    attr_.type = pmu.type;
  }

  StatusOr<perf_event_attr> Encode(const std::vector<EventTerm>& terms) {
    // Named events go first, so that the terms beside them override their bits.
    std::vector<EventTerm> plain;
    for (const EventTerm& term : terms) {
      ASSIGN_OR_RETURN(const bool was_event, SetEvent(term));
      if (!was_event) plain.push_back(term);
    }
    for (const EventTerm& term : plain) RETURN_IF_ERROR(SetTerm(term));
    if (!parameters_.empty()) {
      return Error(terms.front(), fmt::format("it needs a value for {}=", *parameters_.begin()));
    }
    return attr_;
  }

 private:
  StatusOr<bool> SetEvent(const EventTerm& term) {
    const bool by_value = term.name == "event" && term.value && !ParseEventNumber(*term.value);
    if (!by_value && (term.value || pmu_.FindTerm(term.name))) return false;
    const std::string& name = by_value ? *term.value : term.name;
    if (name.find('/') != std::string::npos) return false;

    if (const auto alias = pmu_.FindAlias(name)) {
      RETURN_IF_ERROR(SetAlias(*alias, term.position));
      return true;
    }
    const GenericEvent* generic = FindGenericEvent(name);
    if (pmu_.core && generic && generic->type != PERF_TYPE_SOFTWARE) {
      if (const auto alias = shares_cpus_ ? pmu_.FindAlias(ArmEventName(*generic)) : std::nullopt) {
        RETURN_IF_ERROR(SetAlias(*alias, term.position));
        return true;
      }
      attr_.type = generic->type;
      attr_.config = generic->config;
      if (shares_cpus_) attr_.config |= uint64_t{pmu_.type} << PERF_PMU_TYPE_SHIFT;
      return true;
    }
    const auto code = ParseRawCode(name);
    if (code) attr_.config = *code;
    return code.has_value();
  }

  Status SetAlias(const PmuAlias& alias, size_t position) {
    event_.unit = alias.unit;
    event_.scale = alias.scale;
    for (const std::string_view text : Split(alias.terms, ',')) {
      const size_t equals = text.find('=');
      EventTerm term{.name = std::string(Trim(text.substr(0, equals))), .position = position};
      if (equals != std::string_view::npos) term.value = Trim(text.substr(equals + 1));
      if (term.value == "?") {
        parameters_.insert(term.name);
      } else if (term.name != "period") {
        RETURN_IF_ERROR(SetTerm(term));
      }
    }
    return OkStatus();
  }

  Status SetTerm(const EventTerm& term) {
    const auto format = pmu_.FindTerm(term.name);
    if (!format) {
      std::vector<std::string> names = pmu_.TermNames();
      const std::string all = fmt::format("; it has {}", fmt::join(names, ", "));
      for (std::string& alias : pmu_.AliasNames()) names.push_back(std::move(alias));
      const std::string nearest = DidYouMean(term.name, names);
      return Error(term, fmt::format("the PMU {} has no term '{:.80}'{}", pmu_.name, term.name,
                                     nearest.empty() ? all : nearest));
    }
    const auto value = term.value ? ParseEventNumber(*term.value) : 1;
    if (!value) return Error(term, fmt::format("the value of {} is not a number", term.name));
    if (!format->Set(attr_, *value)) {
      return Error(term, fmt::format("{} is at most {:#x}", term.name, format->largest()));
    }
    parameters_.erase(term.name);
    return OkStatus();
  }

  Status Error(const EventTerm& term, std::string_view problem) const {
    return EventSyntaxError(list_, term.position, problem);
  }

  std::string_view list_;
  const Pmu& pmu_;
  bool shares_cpus_;
  PerfEvent& event_;
  perf_event_attr attr_{};
  // The terms that a named event leaves to the user, and that have no value yet.
  std::set<std::string> parameters_;
};

}  // namespace

Status EncodeTerms(std::string_view list, const Pmu& pmu, bool shares_cpus,
                   const std::vector<EventTerm>& terms, PerfEvent& event) {
  EventEncoding encoding{.pmu = pmu.name, .host_wide = pmu.host_wide};
  if (shares_cpus || pmu.host_wide) encoding.cpus = pmu.cpus;
  ASSIGN_OR_RETURN(encoding.attr, TermEncoder(list, pmu, shares_cpus, event).Encode(terms));
  event.encodings.push_back(std::move(encoding));
  return OkStatus();
}

Status TakeCommonTerms(std::string_view list, std::vector<EventTerm>& terms, PerfEvent& event) {
  for (const EventTerm& term : terms) {
    if (term.name == "period" || term.name == "freq") {
      return EventSyntaxError(list, term.position, "set a sampling rate with -c or -F instead");
    }
    if (term.name != "name") continue;
    if (!term.value) return EventSyntaxError(list, term.position, "name= needs a value");
    event.name = Printable(*term.value);
  }
  std::erase_if(terms, [](const EventTerm& term) { return term.name == "name"; });
  return OkStatus();
}

std::optional<uint64_t> ParseRawCode(std::string_view name) {
  if (!name.starts_with('r')) return std::nullopt;
  return ParseInteger<uint64_t>(name.substr(1), 16);
}

StatusOr<perf_event_attr> EncodeBreakpoint(std::string_view list, const EventText& text) {
  const auto error = [&](std::string_view part, std::string_view problem) {
    return EventSyntaxError(list, text.position + (part.data() - text.name.data()), problem);
  };
  const auto parts = Split(text.name, ':');
  if (parts.size() < 2) return error(text.name, "expected mem:ADDRESS[/LENGTH][:rwx]");
  if (parts.size() > 3) return error(parts[3], "expected a modifier");
  const size_t slash = parts[1].find('/');
  const auto address = ParseEventNumber(parts[1].substr(0, slash));
  if (!address) return error(parts[1], "expected an address, such as 0x1000");

  perf_event_attr attr{.type = PERF_TYPE_BREAKPOINT};
  attr.bp_addr = *address;
  const std::string_view access = parts.size() == 3 ? parts[2] : "rw";
  if (access == "r") attr.bp_type = HW_BREAKPOINT_R;
  if (access == "w") attr.bp_type = HW_BREAKPOINT_W;
  if (access == "rw" || access == "wr") attr.bp_type = HW_BREAKPOINT_RW;
  if (access == "x") attr.bp_type = HW_BREAKPOINT_X;
  if (attr.bp_type == HW_BREAKPOINT_EMPTY) return error(access, "expected r, w, rw or x");

  attr.bp_len = attr.bp_type == HW_BREAKPOINT_X ? sizeof(long) : size_t{HW_BREAKPOINT_LEN_4};
  if (slash != std::string_view::npos) {
    const std::string_view length = parts[1].substr(slash + 1);
    attr.bp_len = ParseEventNumber(length).value_or(0);
    if (attr.bp_len == 0 || attr.bp_len > 8) return error(length, "expected a length of 1 to 8");
  }
  return attr;
}

}  // namespace tracerd::inline pmu
