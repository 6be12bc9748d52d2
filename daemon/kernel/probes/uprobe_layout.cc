#include "daemon/kernel/probes/uprobe_layout.h"

namespace tracerd::inline probes {

void UprobeLayout::AddPlan(const CallPlan& plan, const std::function<size_t(size_t)>& event_of,
                           const std::function<std::vector<ProbeFetch>(size_t)>& fetches) {
  std::ranges::copy(plan.files, std::back_inserter(files));
  const size_t first_site = sites.size();
  for (size_t i = 0; i < plan.sites.size(); ++i) {
    const PlannedSite& site = plan.sites[i];
    const ProbeSite place{
        .file = plan.files[site.file].fd(), .file_offset = site.address, .fetches = fetches(i)};
    sites.push_back({event_of(i), place, site.emulated});
  }
  for (const PlannedFunction& function : plan.functions) {
    owners.push_back({function.name, function.sites});
    for (size_t& site : owners.back().sites) site += first_site;
  }
}

void UprobeLayout::AddReturnProbes(size_t event, const std::vector<ProbeFetch>& fetches) {
  const size_t entries = sites.size();
  for (size_t i = 0; i < entries; ++i) {
    sites.push_back({event, sites[i].place});
    sites.back().place.fetches = fetches;
  }
  for (UprobeOwner& owner : owners) {
    for (const size_t site : std::vector(owner.sites)) owner.sites.push_back(entries + site);
  }
}

void UprobeLayout::AddHold(const std::shared_ptr<ThreadHold>& hold, ThreadHold::Program program,
                           const std::vector<ProbeSite>& places) {
  for (const ProbeSite& place : places) sites.push_back({events.size(), place});
  events.push_back({.load_program = [hold, program](uint32_t /*planting*/) {
    return hold->LoadProgram(program);
  }});
  holds.insert(hold);
}

}  // namespace tracerd::inline probes
