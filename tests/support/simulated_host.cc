#include "tests/support/simulated_host.h"

#include <algorithm>

#include "lib/stream/late_names.h"
#include "lib/stream/sample_schema.h"
#include "lib/stream/usage_rows.h"
#include "lib/stream/watch_views.h"

namespace tracerd::rig {
namespace {

constexpr BatchBuilder::TableId kFirstTable = 0;
constexpr BatchBuilder::TableId kCgroupsTable = 1;
constexpr BatchBuilder::TableId kLateNamesTable = 1;

v1::Schema WithLabels(v1::Schema schema) {
  AddField(schema, {kLabelsField, v1::Field::LABELS}, /*context=*/true);
  return schema;
}

}  // namespace

SimulatedTask::SimulatedTask(uint32_t id, std::string name, const std::string& unit, uid_t uid)
    : pid(id), comm(std::move(name)) {
  labels->set_user(uid == 0 ? "root" : std::to_string(uid));
  labels->set_unit(unit);
  v1::TaskOrigin& origin = *labels->mutable_origin();
  origin.set_cgroup("/system.slice/" + unit);
  origin.set_process_name(comm);
  origin.add_ancestors(1);
  origin.set_has_owner(uid != 0);
  origin.set_owner_uid(uid);
  origin.set_owner_gid(uid);
}

SimulatedHost::SimulatedHost(HistoryFolder& folder, uint64_t wall_ns) : writer_(folder) {
  SetClock(wall_ns);
  v1::StreamMessage message;
  v1::Header& header = *message.mutable_header();
  *header.mutable_spec() = HostSession({});
  header.mutable_host()->set_name("simulated");
  header.set_start_ns(now_ns_);
  Properties* granted = header.add_grants()->mutable_properties();
  SetProperty(granted, "event", "cpu-clock");
  SetProperty(granted, "frequency", kSecond / kPeriodNs);
  Send(message);

  const auto publish = [this](const v1::Batch& batch, uint64_t /*rows*/) {
    v1::StreamMessage sent;
    *sent.mutable_batch() = batch;
    Send(sent);
  };
  for (uint32_t source = 0; source <= kOomSource; ++source) {
    builders_.emplace_back(source, publish, SegmentLimits{.bytes = size_t{48} << 20});
  }
  builders_[kSamplesSource].AddTable(WithLabels(MakeSampleSchema("cpu-clock", "ns", false)));
  builders_[kSamplesSource].AddTable(
      MakeSchema(kLateNameType, "", {{"frame", v1::Field::FRAME}, {"named", v1::Field::FRAME}}));
  builders_[kUsageSource].AddTable(WithLabels(
      MakeTaskSchema(kProcessUsageType, "process", {{"runqueue_ns"}, {"resident_bytes"}})));
  builders_[kUsageSource].AddTable(
      WithLabels(MakeTaskSchema(kCgroupUsageType, "cgroup", {{"cpu_ns"}, {"memory_bytes"}})));
  builders_[kExecSource].AddTable(
      WithLabels(MakeTaskSchema(kWatchType, "exec", {{"path", v1::Field::STRING}})));
  builders_[kOomSource].AddTable(WithLabels(
      MakeTaskSchema(kWatchType, "oom_kill", {{"sender_pid"}, {"sender", v1::Field::STRING}})));
}

void SimulatedHost::Send(const v1::StreamMessage& message) {
  writer_.Add(message,
              {.now_ns = step_end_ns_, .wall_offset_ns = wall_offset_ns_, .is_paused = paused_});
}

uint32_t SimulatedHost::Stack(std::span<const SimulatedFrame> frames) {
  BatchBuilder& builder = builders_[kSamplesSource];
  std::vector<uint32_t> ids;
  for (const SimulatedFrame& frame : frames) {
    const bool is_kernel = frame.module == "[kernel]";
    const uint64_t hash = std::hash<std::string>()(frame.function);
    const uint64_t entry = (is_kernel ? 0xffffffff81000000 : 0x10000) + hash % 0x400000 * 16;
    ids.push_back(builder.Frame(hash, frame.line, [&](v1::Frame& defined) {
      v1::Module module;
      module.set_path(frame.module);
      module.set_kind(is_kernel ? v1::Module::KERNEL : v1::Module::FILE);
      defined.set_module(builder.Module(module));
      defined.set_function_offset(frame.line * 7 + 1);
      defined.set_address(entry + defined.function_offset());
      v1::Location& location = *defined.add_locations();
      location.set_function(builder.String(frame.function));
      if (frame.line == 0) return;
      location.set_file(builder.String(fmt::format("{}.src/part{}.cc", frame.module, hash % 200)));
      location.set_line(frame.line);
    }));
  }
  return builder.Stack(ids, v1::Stack::COMPLETE, v1::Stack::CFI);
}

uint32_t SimulatedHost::JitFrame(uint64_t address, const std::string& function) {
  BatchBuilder& builder = builders_[kSamplesSource];
  return builder.Frame(std::hash<std::string>()(function), address, [&](v1::Frame& frame) {
    v1::Module module;
    module.set_path(function.empty() ? "[anon]" : "/tmp/perf-10.map");
    module.set_kind(v1::Module::JIT);
    frame.set_module(builder.Module(module));
    frame.set_address(address);
    if (!function.empty()) return frame.add_locations()->set_function(builder.String(function));
    frame.set_function_offset(address % 0x1000);
    frame.set_unnamed(v1::Frame::NO_SYMBOL);
  });
}

uint32_t SimulatedHost::JitStack(uint64_t address) {
  const uint32_t frames[] = {JitFrame(address, "")};
  return builders_[kSamplesSource].Stack(frames, v1::Stack::COMPLETE, v1::Stack::CFI);
}

void SimulatedHost::NameLate(uint64_t address, const std::string& function) {
  const uint64_t cells[] = {now_ns_, JitFrame(address, ""), JitFrame(address, function)};
  std::ranges::copy(cells, builders_[kSamplesSource].AddRow(kLateNamesTable));
}

uint64_t* SimulatedHost::AddRow(HostSource source, BatchBuilder::TableId table,
                                const SimulatedTask& task, uint64_t after_ns,
                                std::initializer_list<uint64_t> cells) {
  BatchBuilder& builder = builders_[source];
  const uint64_t context[] = {now_ns_ + after_ns, 0, task.pid, task.pid, builder.String(task.comm)};
  uint64_t* row = builder.AddRow(table);
  *std::ranges::copy(cells, std::ranges::copy(context, row).out).out = builder.Labels(task.labels);
  return row;
}

void SimulatedHost::Sample(const SimulatedTask& task, uint32_t stack, uint64_t after_ns,
                           uint32_t thread) {
  AddRow(kSamplesSource, kFirstTable, task, after_ns, {kPeriodNs, stack})[kTidField] += thread;
}

void SimulatedHost::Exec(const SimulatedTask& task, const std::string& path) {
  AddRow(kExecSource, kFirstTable, task, 0, {builders_[kExecSource].String(path)});
}

void SimulatedHost::OomKill(const SimulatedTask& task, const std::string& sender) {
  AddRow(kOomSource, kFirstTable, task, 0, {777'777, builders_[kOomSource].String(sender)});
}

void SimulatedHost::Use(const SimulatedTask& task, uint64_t cpu_ns, uint64_t runqueue_ns,
                        uint64_t memory_bytes) {
  readings_.push_back({&task, cpu_ns, runqueue_ns, memory_bytes});
}

void SimulatedHost::FlushAllButUsage(uint64_t watermark_ns) {
  for (const HostSource source : {kSamplesSource, kExecSource, kOomSource}) {
    if (source != kSamplesSource || !holds_samples_) builders_[source].Flush(watermark_ns);
  }
}

void SimulatedHost::Step(uint64_t ns) {
  step_end_ns_ = now_ns_ + ns;
  FlushAllButUsage(std::min(now_ns_ + kSecond, step_end_ns_));
  for (const Reading& reading : std::exchange(readings_, {})) {
    AddRow(kUsageSource, kFirstTable, *reading.task, ns - 1,
           {reading.runqueue_ns, reading.memory_bytes / 2});
    AddRow(kUsageSource, kCgroupsTable, *reading.task, ns - 1,
           {reading.cpu_ns, reading.memory_bytes});
  }
  builders_[kUsageSource].Flush(now_ns_ = step_end_ns_);
  FlushAllButUsage(now_ns_);
}

}  // namespace tracerd::rig
