#include "daemon/kernel/pmu/model_events.h"

#include <perfmon/pfmlib_perf_event.h>

#include <mutex>
#include <set>

#include "lib/base/shared_library.h"
#include "lib/base/text.h"

namespace tracerd::inline pmu {
namespace {

// libpfm4 fills some of its tables on demand, with no lock of its own.
std::mutex library_mutex;

// Loaded on first use, since its tables take 2 MB and most sessions name no event of a CPU model.
struct Libpfm {
  Libpfm() {
    library.Find("pfm_initialize", initialize);
    library.Find("pfm_get_pmu_info", get_pmu_info);
    library.Find("pfm_get_event_info", get_event_info);
    library.Find("pfm_get_event_attr_info", get_event_attr_info);
    library.Find("pfm_get_event_next", get_event_next);
    library.Find("pfm_get_os_event_encoding", get_os_event_encoding);
    library.Find("pfm_find_event", find_event);
    library.Find("pfm_strerror", strerror);
    started = library.status().ok() && initialize() == PFM_SUCCESS;
  }

  SharedLibrary library{"libpfm.so.4"};
  bool started = false;
  decltype(pfm_initialize)* initialize = nullptr;
  decltype(pfm_get_pmu_info)* get_pmu_info = nullptr;
  decltype(pfm_get_event_info)* get_event_info = nullptr;
  decltype(pfm_get_event_attr_info)* get_event_attr_info = nullptr;
  decltype(pfm_get_event_next)* get_event_next = nullptr;
  decltype(pfm_get_os_event_encoding)* get_os_event_encoding = nullptr;
  decltype(pfm_find_event)* find_event = nullptr;
  decltype(pfm_strerror)* strerror = nullptr;
};

const Libpfm& Pfm() {
  static const Libpfm& library = *new Libpfm;
  return library;
}

// libpfm4 also repeats perf's generic names and the tracepoints, which are resolved elsewhere.
bool IsModelPmu(pfm_pmu_t pmu, pfm_pmu_info_t& info) {
  info = {.size = sizeof(info)};
  return Pfm().get_pmu_info(pmu, &info) == PFM_SUCCESS && info.is_present &&
         (info.type == PFM_PMU_TYPE_CORE || info.type == PFM_PMU_TYPE_UNCORE);
}

bool GetEvent(int index, pfm_event_info_t& event) {
  event = {.size = sizeof(event)};
  return index >= 0 && Pfm().get_event_info(index, PFM_OS_PERF_EVENT, &event) == PFM_SUCCESS;
}

void AddUnitMasks(const pfm_pmu_info_t& pmu, const pfm_event_info_t& event,
                  std::vector<ModelEvent>& events) {
  const std::string name =
      pmu.type == PFM_PMU_TYPE_CORE ? event.name : fmt::format("{}::{}", pmu.name, event.name);
  const size_t before = events.size();
  for (int i = 0; i < event.nattrs; ++i) {
    pfm_event_attr_info_t attribute{.size = sizeof(attribute)};
    if (Pfm().get_event_attr_info(event.idx, i, PFM_OS_PERF_EVENT, &attribute) == PFM_SUCCESS &&
        attribute.type == PFM_ATTR_UMASK) {
      events.push_back({fmt::format("{}.{}", name, attribute.name), attribute.desc});
    }
  }
  if (events.size() == before) events.push_back({name, event.desc});
}

}  // namespace

StatusOr<ModelEncoding> EncodeModelEvent(const std::string& name) {
  const std::lock_guard lock(library_mutex);
  if (!Pfm().started) return NotFound("libpfm4 is missing, or does not know this CPU");

  const size_t prefix = name.find("::");
  const std::string bare =
      name.substr(0, name.find_first_of(":.", prefix == std::string::npos ? 0 : prefix + 2));
  pfm_event_info_t event;
  pfm_pmu_info_t pmu;
  if (!GetEvent(Pfm().find_event(bare.c_str()), event) || !IsModelPmu(event.pmu, pmu)) {
    return NotFound("this CPU has no event '{}'", Printable(bare));
  }

  perf_event_attr attr{.size = sizeof(attr)};
  pfm_perf_encode_arg_t request{.attr = &attr, .size = sizeof(request)};
  const int result =
      Pfm().get_os_event_encoding(name.c_str(), PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
  if (result != PFM_SUCCESS) {
    return Invalid("{}; see `tracerctl list counters {}`", Pfm().strerror(result), event.name);
  }
  return ModelEncoding{.type = attr.type,
                       .configs = {attr.config, attr.config1, attr.config2},
                       .exclude_user = attr.exclude_user != 0,
                       .exclude_kernel = attr.exclude_kernel != 0};
}

std::vector<ModelEvent> ListModelEvents() {
  const std::lock_guard lock(library_mutex);
  std::vector<ModelEvent> events;
  if (!Pfm().started) return events;
  for (int id = PFM_PMU_NONE; id < PFM_PMU_MAX; ++id) {
    pfm_pmu_info_t pmu;
    if (!IsModelPmu(static_cast<pfm_pmu_t>(id), pmu)) continue;
    pfm_event_info_t event;
    for (int i = pmu.first_event; GetEvent(i, event); i = Pfm().get_event_next(i)) {
      AddUnitMasks(pmu, event, events);
    }
  }
  // Intel's architectural events are in its model's table too.
  std::set<std::string> names;
  std::erase_if(events, [&](const ModelEvent& event) { return !names.insert(event.name).second; });
  return events;
}

}  // namespace tracerd::inline pmu
