#include "daemon/sources/latency/user_call_namer.h"

#include "daemon/stacks/runtimes/young_processes.h"

namespace tracerd::sources::latency {

void UserCallNamer::Follow(PerfReader& reader) {
  stacks_.UseHook(reader.hook());
  if (CommandLooksCaptured(setup_.context)) stacks_.PrepareCapture();
  for (const SampleStacks::Space& space : ListCaptured(setup_.context.target, reader)) {
    stacks_.StartCapture(*space, NowNs());
  }
}

void UserCallNamer::OnChange(const TaskChange& change, TaskTable& tasks) {
  stacks_.young_processes().OnChange(change, tasks);
  if (scout_.Wants(change)) stacks_.StartCapture(*tasks.Space(change.pid), change.time_ns);
}

uint64_t UserCallNamer::DueNs(uint64_t now_ns) {
  const uint64_t patience_ns = stacks_.young_processes().PatienceNs(now_ns);
  return patience_ns == kNever ? kNever : now_ns + patience_ns;
}

CallGroup UserCallNamer::PlaceOf(const SampleStacks::Space& space, uint64_t return_address) {
  const uint64_t address = (return_address - 1) & HostArchitecture().address_mask;
  const Mapping* mapping = space->Find(address);
  if (mapping == nullptr) return {};
  const CallGroup place = mapping->file->kind() == MappedFile::kFile
                              ? CallGroup{mapping->file->key(), mapping->FileOffset(address)}
                              : CallGroup{~space->lifetime(), address};
  if (!sightings_.contains(place))
    sightings_.try_emplace(place, space->WithOnly(*mapping), address);
  return place;
}

uint32_t UserCallNamer::FunctionFrame(const PlannedFunction& function) {
  return setup_.symbolizer.AddFrame(
      builder_, {setup_.plan.files[function.file].file().get(), function.address});
}

uint32_t UserCallNamer::CallerFrame(const CallGroup& place) {
  const auto found = sightings_.find(place);
  if (found == sightings_.end()) return 0;
  const auto& [space, address] = found->second;
  return stacks_.FrameOf(builder_, space, address);
}

}  // namespace tracerd::sources::latency
