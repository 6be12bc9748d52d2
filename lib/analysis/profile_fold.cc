#include "lib/analysis/profile_fold.h"

#include <algorithm>
#include <span>

#include "lib/analysis/cpu_time.h"
#include "lib/base/clock.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/frame_names.h"
#include "lib/stream/late_names.h"
#include "lib/stream/schema.h"

namespace tracerd::inline analysis {
namespace {

constexpr uint32_t kFilteredOut = UINT32_MAX;

// A name such as "[kernel]" is also a glob, which does not match itself.
bool AnyMatches(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || GlobMatches(pattern, name);
  });
}

void SetRate(Profile& profile, const v1::Grant& grant) {
  profile.frequency = FindNumber(grant.properties(), "frequency").value_or(0);
  profile.period = profile.frequency ? 0 : FindNumber(grant.properties(), "period").value_or(0);
}

}  // namespace

bool SampleFilter::AcceptsComm(std::string_view comm) const {
  return comms.empty() || AnyMatches(comms, comm);
}

bool SampleFilter::AcceptsImage(const v1::Module& module) const {
  return images.empty() || AnyMatches(images, module.path()) ||
         AnyMatches(images, ModuleName(module));
}

struct ProfileFold::Samples {
  // What one stream's samples, taken by frequency, stand for in time.
  struct Timing {
    CycleClock clock;
    double sample_ns = 0;
    Cost cost;
  };

  double SampledNs() const {
    double total_ns = 0;
    for (const auto& [stream, timing] : timings) {
      const std::optional<double> speed = timing.clock.CyclesPerNs();
      total_ns += speed ? timing.cost.weight / *speed : timing.cost.samples * timing.sample_ns;
    }
    return total_ns;
  }

  uint32_t OtherTask(size_t group_keys) {
    if (!std::exchange(profile.has_merged_tasks, true)) {
      other_task = profile.tasks.size();
      profile.tasks.push_back({.comm = kOtherName, .group = TaskGroup(group_keys, kOtherName)});
    }
    return other_task;
  }

  Cost& CostOf(StackId stack, uint32_t task) {
    auto [id, is_new] = entry_ids.try_emplace({stack, task}, profile.entries.size());
    if (is_new && !entry_room.Take()) {
      entry_ids.erase(id);
      task = OtherTask(profile.tasks[task].group.size());
      std::tie(id, is_new) = entry_ids.try_emplace({stack, task}, profile.entries.size());
    }
    if (is_new) profile.entries.push_back({.stack = stack, .task = task});
    return profile.entries[id->second].cost;
  }

  Profile profile;
  FoldRoom task_room{kTaskLimit};
  FoldRoom entry_room{kTaskStackLimit};
  uint32_t other_task = 0;
  std::map<size_t, Timing> timings;
  absl::flat_hash_map<std::tuple<size_t, uint32_t, uint32_t, std::string, std::string, TaskGroup>,
                      uint32_t>
      task_ids;
  absl::flat_hash_map<std::pair<StackId, uint32_t>, uint32_t> entry_ids;
};

struct ProfileFold::Host {
  // What all of the host's profiles share, and the one to give if there are no samples.
  Profile common;
  std::map<std::pair<bool, std::string>, Samples> by_event;
  std::map<std::pair<FrameId, FrameId>, uint64_t> calls;

  void Extend(const StreamInfo& stream, uint64_t time_ns) {
    const uint64_t start_ns = stream.header.start_ns();
    if (time_ns > start_ns) common.duration_ns = std::max(common.duration_ns, time_ns - start_ns);
  }
  void Clear() {
    by_event.clear();
    calls.clear();
    common.lost = 0;
    common.lost_more = false;
  }
};

ProfileFold::ProfileFold(FoldOptions options)
    : options_(std::move(options)), table_(std::make_unique<FrameTable>()) {}

ProfileFold::~ProfileFold() = default;

ProfileFold::Host& ProfileFold::HostOf(const StreamInfo& stream) {
  const std::string& name = options_.by_host ? stream.host : std::string();
  std::unique_ptr<Host>& host = hosts_[name];
  if (host) return *host;

  host = std::make_unique<Host>();
  const v1::Header& header = stream.header;
  Profile& common = host->common;
  common.host = name;
  common.wall_start_ns = header.start_ns() + header.wall_offset_ns();
  common.target = DescribeTarget(header.spec().target());
  const auto& command = header.spec().target().command();
  common.command.assign(command.begin(), command.end());
  for (int i = 0; i < std::min(header.spec().sources_size(), header.grants_size()); ++i) {
    if (!header.spec().sources(i).has_samples()) continue;
    common.event = FindProperty(header.grants(i).properties(), "event");
    const v1::SamplesSpec& spec = header.spec().sources(i).samples();
    common.off_cpu = spec.off_cpu() || spec.wall();
    SetRate(common, header.grants(i));
    break;
  }
  return *host;
}

void ProfileFold::OnHeader(const StreamInfo& stream) {
  std::vector<std::string>& names = HostOf(stream).common.host_names;
  const std::string& name = stream.host.empty() ? stream.header.host().name() : stream.host;
  if (!name.empty() && std::ranges::find(names, name) == names.end()) names.push_back(name);
}

void ProfileFold::OnRows(const Rows& rows) {
  if (rows.begin == rows.end) return;
  if (rows.schema.type() == "sample") AddSamples(rows);
  if (rows.schema.type() == "call_count") AddCalls(rows);
  if (rows.schema.type() != kLateNameType) return;
  const uint64_t* frames = rows.column(rows.schema.Field("frame"));
  const uint64_t* named = rows.column(rows.schema.Field("named"));
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const FrameId nameless = table_->AddFrame(rows.segment, frames[row]);
    table_->Rename(nameless, table_->AddFrame(rows.segment, named[row]));
  }
}

uint32_t ProfileFold::TaskOf(Samples& samples, const Rows& rows, size_t row,
                             std::string_view comm) const {
  Profile::Task task{.comm = std::string(comm)};
  if (!options_.filter.AcceptsComm(task.comm)) return kFilteredOut;
  size_t stream = 0;
  if (options_.by_thread) {
    stream = rows.segment.stream().index;
    task.host = rows.segment.stream().host;
    task.pid = rows.value(row, rows.schema.Field("pid"));
    task.tid = rows.value(row, rows.schema.Field("tid"));
  }
  const v1::TaskLabels& labels = rows.segment.labels(rows.value(row, LabelsField(rows.schema)));
  if (options_.by_labels) task.labels = labels;
  if (!options_.grouper.empty()) {
    task.group = options_.grouper.GroupOf(labels, rows.value(row, rows.schema.Field("pid")),
                                          rows.value(row, rows.schema.Field("tid")));
  }
  std::vector<Profile::Task>& tasks = samples.profile.tasks;
  std::tuple key(stream, task.pid, task.tid, task.comm, task.labels.SerializeAsString(),
                 task.group);
  if (const auto known = samples.task_ids.find(key); known != samples.task_ids.end()) {
    return known->second;
  }
  if (!samples.task_room.Take()) return samples.OtherTask(task.group.size());
  tasks.push_back(std::move(task));
  return samples.task_ids[std::move(key)] = tasks.size() - 1;
}

void ProfileFold::AddSamples(const Rows& rows) {
  const Segment& segment = rows.segment;
  Host& host = HostOf(segment.stream());
  host.Extend(segment.stream(), rows.time_ns(rows.end - 1));

  const Properties& properties = rows.schema.proto().properties();
  Profile kind{.event = rows.schema.name(),
               .weight_is_ns = FindProperty(properties, "unit") == "ns",
               .off_cpu = FindProperty(properties, "off_cpu") == "1"};
  SetRate(kind, segment.grant());
  const auto [found, is_first] = host.by_event.try_emplace({kind.off_cpu, kind.event});
  Samples& samples = found->second;
  Profile& profile = samples.profile;
  if (is_first) profile = kind;
  if (profile.frequency != kind.frequency || profile.period != kind.period) {
    profile.frequency = profile.period = 0;
  }
  Samples::Timing* timing = nullptr;
  if (kind.frequency != 0 && CountsCycles(kind.event)) {
    const uint64_t hz = FindNumber(segment.grant().properties(), "cycles_per_second").value_or(0);
    const Samples::Timing first{CycleClock(hz), double{kSecond} / kind.frequency};
    timing = &samples.timings.try_emplace(segment.stream().index, first).first->second;
  }
  const IdleSamples idle(rows);

  const uint64_t* cpus = rows.column(rows.schema.Field("cpu"));
  const uint64_t* tids = rows.column(rows.schema.Field("tid"));
  const uint64_t* comms = rows.column(rows.schema.Field("comm"));
  const uint64_t* periods = rows.column(rows.schema.Field("period"));
  const uint64_t* stacks = rows.column(rows.schema.Field("stack"));
  // A row that stands for several samples says how many, and has the sum of their periods.
  const uint64_t* counts = rows.column(rows.schema.Field("count"));
  const uint64_t* labels = rows.column(LabelsField(rows.schema));
  status_.Update(options_.grouper.Check(rows.schema));
  uint32_t task = kFilteredOut;
  std::optional<std::tuple<uint64_t, uint64_t, uint64_t, IdleSamples::Kind>> last_thread;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    if (timing != nullptr) timing->clock.Add(cpus[row], tids[row], rows.time_ns(row), periods[row]);
    const IdleSamples::Kind idleness = idle.KindOf(row);
    if (idleness == IdleSamples::kWaiting) continue;
    if (const std::tuple thread(tids[row], comms[row], labels[row], idleness);
        std::exchange(last_thread, thread) != thread) {
      task = TaskOf(samples, rows, row, idle.NameOf(row, idleness));
    }
    const Cost cost{.samples = std::max<uint64_t>(counts[row], 1), .weight = periods[row]};
    const StackId stack = task == kFilteredOut ? 0 : table_->AddStack(segment, stacks[row]);
    if (task == kFilteredOut ||
        !options_.filter.AcceptsImage(table_->module(table_->leaf(stack).module))) {
      profile.filtered_out += cost;
      continue;
    }
    samples.CostOf(stack, task) += cost;
    profile.total += cost;
    if (timing != nullptr) timing->cost += cost;
  }
}

void ProfileFold::AddCalls(const Rows& rows) {
  Host& host = HostOf(rows.segment.stream());
  if (FindProperty(rows.schema.proto().properties(), "lower_bound") == "1") {
    host.common.calls_are_lower_bounds = true;
  }
  const uint64_t* functions = rows.column(rows.schema.Field("function"));
  const uint64_t* callers = rows.column(rows.schema.Field("caller"));
  const uint64_t* counts = rows.column(rows.schema.Field("count"));
  for (size_t row = rows.begin; row < rows.end; ++row) {
    if (counts[row] == 0) continue;
    const FrameId function = table_->AddFrame(rows.segment, functions[row]);
    if (!options_.filter.AcceptsImage(table_->module(table_->frame(function).module))) continue;
    host.calls[{function, table_->AddFrame(rows.segment, callers[row])}] += counts[row];
  }
}

void ProfileFold::OnLoss(const StreamInfo& stream, const v1::Loss& loss) {
  Profile& common = HostOf(stream).common;
  common.lost += loss.count();
  common.lost_more |= !loss.has_count();
}

void ProfileFold::OnCleared(const StreamInfo& stream) { HostOf(stream).Clear(); }

void ProfileFold::OnSummary(const StreamInfo& stream, const v1::Summary& summary) {
  HostOf(stream).Extend(stream, summary.end_ns());
}

void ProfileFold::Clear() {
  for (auto& [name, host] : hosts_) host->Clear();
  table_ = std::make_unique<FrameTable>();
}

std::vector<Profile> ProfileFold::Profiles() const {
  std::vector<Profile> profiles;
  for (const auto& [name, host] : hosts_) {
    const Profile& common = host->common;
    const size_t first = profiles.size();
    for (const auto& [event, samples] : host->by_event) {
      profiles.push_back(samples.profile);
      profiles.back().sampled_ns = samples.SampledNs();
    }
    if (host->by_event.empty()) profiles.push_back(common);
    for (Profile& profile : std::span(profiles).subspan(first)) {
      profile.host = name;
      profile.host_names = common.host_names;
      profile.target = common.target;
      profile.command = common.command;
      profile.wall_start_ns = common.wall_start_ns;
      profile.duration_ns = common.duration_ns;
      profile.lost = common.lost;
      profile.lost_more = common.lost_more;
      profile.calls_are_lower_bounds = common.calls_are_lower_bounds;
      for (const auto& [arc, count] : host->calls) {
        profile.calls.push_back({.function = arc.first, .caller = arc.second, .count = count});
      }
    }
  }
  if (profiles.empty()) profiles.emplace_back();
  for (Profile& profile : profiles) profile.table = table_.get();
  return profiles;
}

}  // namespace tracerd::inline analysis
