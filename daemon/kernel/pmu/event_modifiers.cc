#include "daemon/kernel/pmu/event_modifiers.h"

#include "daemon/policy/permissions.h"
#include "lib/base/text.h"
#include "lib/perf/perf_attr.h"
#include "lib/spec/event_list.h"

namespace tracerd::inline pmu {
namespace {

bool Has(std::string_view letters, std::string_view any_of) {
  return letters.find_first_of(any_of) != std::string_view::npos;
}

void AppendToName(std::string_view letters, std::string& name) {
  const size_t separator = name.find_last_of(":/");
  const bool has_modifiers = separator != std::string::npos &&
                             name.find_first_not_of(kEventModifiers, separator + 1) == name.npos;
  std::string added;
  for (const char letter : letters) {
    if (!has_modifiers || name.find(letter, separator) == std::string::npos) added += letter;
  }
  if (!added.empty()) name += (has_modifiers ? "" : ":") + added;
}

void SetModifiers(std::string_view own, std::string_view group, perf_event_attr& attr) {
  const std::string letters = fmt::format("{}{}", own, group);
  if (Has(letters, "ukh")) {
    attr.exclude_user = !Has(letters, "u");
    attr.exclude_kernel = !Has(letters, "k");
    attr.exclude_hv = !Has(letters, "h");
  }
  if (Has(letters, "GH")) {
    attr.exclude_guest = !Has(letters, "G");
    attr.exclude_host = !Has(letters, "H");
  } else {
    // perf's rule, odd as it is: ":k" alone counts in guests too.
    attr.exclude_guest = own.empty() || Has(letters, "up");
  }
  attr.exclude_idle = Has(letters, "I");
  const unsigned precision = std::count(letters.begin(), letters.end(), 'p');
  attr.precise_ip = Has(letters, "P") ? kMaxPrecise : std::min(precision, kMaxPrecise);
  attr.pinned = Has(letters, "D");
  attr.exclusive = Has(letters, "e");
}

const Pmu* FindCorePmu(const std::vector<Pmu>& pmus, const EventEncoding& encoding) {
  for (const Pmu& pmu : pmus) {
    if (pmu.core && (encoding.pmu.empty() || encoding.pmu == pmu.name)) return &pmu;
  }
  return nullptr;
}

// Intel's AnyThread bit also counts what the core's other hardware thread runs.
bool CountsOtherThreads(const Pmu* pmu, const perf_event_attr& attr) {
  if (!pmu || attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE) return false;
  const auto any = pmu->FindTerm("any");
  return any && any->IsSet(attr);
}

}  // namespace

void ApplyModifiers(std::string_view own, std::string_view group, bool leads_group,
                    PerfEvent& event) {
  for (EventEncoding& encoding : event.encodings) {
    SetModifiers(own, group, encoding.attr);
    // The kernel refuses these on any member but the leader.
    if (!leads_group) encoding.attr.pinned = encoding.attr.exclusive = 0;
  }
  event.most_precise = Has(own, "P") || Has(group, "P");
  AppendToName(group, event.name);
}

Status ApplyScope(const Caller& caller, const std::vector<Pmu>& pmus, std::string_view modifiers,
                  PerfEvent& event) {
  if (PermissionsOf(caller).count_kernel) return OkStatus();
  const auto refuse = [&](std::string_view why) {
    return RequirePermission(caller, &Permissions::count_kernel,
                             fmt::format("the event {}, {},", Printable(event.name), why));
  };
  bool narrowed = false;
  for (EventEncoding& encoding : event.encodings) {
    perf_event_attr& attr = encoding.attr;
    const bool by_name = encoding.pmu.empty();
    if (attr.type == PERF_TYPE_SOFTWARE || (attr.type == PERF_TYPE_TRACEPOINT && by_name)) continue;

    const Pmu* core = FindCorePmu(pmus, encoding);
    if (!core && !(by_name && attr.type < PERF_TYPE_MAX)) {
      return refuse("which is not confined to your own tasks");
    }
    if (attr.type != PERF_TYPE_BREAKPOINT && CountsOtherThreads(core, attr)) {
      return refuse("which counts for a whole core");
    }
    if (Has(modifiers, "kh") || attr.exclude_user) return refuse("which counts in the kernel");
    attr.exclude_kernel = attr.exclude_hv = 1;
    narrowed = true;
  }
  if (narrowed) AppendToName("u", event.name);
  return OkStatus();
}

}  // namespace tracerd::inline pmu
