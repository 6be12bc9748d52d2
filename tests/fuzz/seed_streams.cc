#include "tests/fuzz/seed_streams.h"

#include "lib/analysis/attachment.h"
#include "lib/analysis/memory/memory_sample.h"
#include "lib/spec/toml.h"
#include "lib/stream/schema.h"
#include "lib/stream/syscall_rows.h"
#include "lib/stream/usage_rows.h"
#include "lib/stream/wait_rows.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/support/event_story.h"
#include "tests/support/profile_builder.h"

namespace tracerd::fuzz {
namespace {

constexpr uint64_t kMappingStart = 0x7f0000000000;

// Gives each schema a few rows, of values that suit its fields.
class StreamMaker {
 public:
  // `source` is a TOML table's content.
  static Stream Make(std::string_view source, const std::vector<v1::Schema>& schemas) {
    StreamMaker maker;
    maker.AddHeader(source);
    for (const v1::Schema& schema : schemas) maker.builder_.AddTable(schema);
    for (uint64_t row = 0; row < 4; ++row) {
      for (uint32_t table = 0; table < schemas.size(); ++table) {
        maker.AddRow(table, schemas[table], row);
      }
      if (row == 1) maker.builder_.Flush(maker.time_ns_);
    }
    maker.End();
    return std::move(maker.messages_);
  }

 private:
  void AddHeader(std::string_view source) {
    v1::Header& header = *messages_.emplace_back().mutable_header();
    RequireOk(ParseToml(source, "seed", *header.mutable_spec()->add_sources()).status());
    header.set_scope("host");
    header.set_start_ns(kSecond);
    header.mutable_host()->set_name("web1");
    header.mutable_host()->set_kernel("6.12.0");
    header.mutable_host()->set_cpus(2);
    header.mutable_host()->set_page_size(4096);
    SetProperty(header.add_grants()->mutable_properties(), "method", "timer");
  }

  void AddRow(BatchBuilder::TableId table, const v1::Schema& schema, uint64_t row) {
    std::vector<uint64_t> cells;
    for (const v1::Field& field : schema.fields()) cells.push_back(Value(field, row));
    cells[kTimeField] = time_ns_ += 300 * kMillisecond;
    std::ranges::copy(cells, builder_.AddRow(table));
  }

  uint64_t Value(const v1::Field& field, uint64_t row) {
    const std::string& name = field.name();
    if (field.type() == v1::Field::STRING || field.type() == v1::Field::BYTES) {
      if (name == "kind") return builder_.String(row % 2 == 0 ? "uprobe" : "kprobe");
      if (name == "state") return builder_.String(row == 0 ? "running" : "lock");
      return name == "change" && row < 3 ? 0 : builder_.String(row < 2 ? "cat" : "1:2");
    }
    if (field.type() == v1::Field::FRAME) return Frame(row % 2);
    if (field.type() == v1::Field::STACK) {
      const uint32_t frames[] = {Frame(0), Frame(1)};
      return builder_.Stack(frames, v1::Stack::COMPLETE, v1::Stack::KERNEL);
    }
    if (name == "mapping_start") return kMappingStart;
    if (name == "mapping_end") return kMappingStart + (1 << 20);
    if (field.type() == v1::Field::ADDRESS) return kMappingStart + (row << 18);
    if (name == "start_ns") return time_ns_;
    if (name == "end_ns") return time_ns_ + 100 * kMillisecond;
    if (name == "by_tid" || name == "woken_tid") return 2 - row % 2;
    if (name.ends_with("_ns") || name == "rettime") return 1000 << row;
    return name == "prev_pid" ? 2 - row % 2 : 1 + row % 2;
  }

  uint32_t Frame(uint64_t address) {
    return builder_.Frame(1, address, [&](v1::Frame& frame) {
      v1::Module module;
      module.set_path("/no/such/app");
      frame.set_module(builder_.Module(module));
      frame.set_address(0x100 + address);
      if (address != 0) frame.add_locations()->set_function(builder_.String("main"));
    });
  }

  void End() {
    builder_.AddKernelSymbol(kMappingStart, 0x100, "vfs_read", "ext4");
    builder_.AddLoss(kKernelStage, 2, time_ns_, 1);
    builder_.Flush(time_ns_ + 1);
    messages_.emplace_back().mutable_gap()->set_stage("subscriber");
    v1::Summary& summary = *messages_.emplace_back().mutable_summary();
    summary.set_end_ns(time_ns_);
    summary.set_reason("stopped");
    summary.add_losses()->set_count(2);
    summary.add_totals()->add_values()->set_name("cut_stacks");
  }

  Stream messages_;
  uint64_t time_ns_ = kSecond;
  BatchBuilder builder_{0, [this](const v1::Batch& batch, uint64_t) {
                          *messages_.emplace_back().mutable_batch() = batch;
                        }};
};

v1::Schema Event(std::string_view name, std::initializer_list<FieldSpec> fields) {
  return MakeTaskSchema("event", name, fields);
}

v1::Schema CapturedEvent(std::string_view name, std::string_view file) {
  v1::Schema schema = EventSchema(name, ParseEventFormat(CapturedFiles(file).front()).value());
  AddField(schema, {"stack", v1::Field::STACK}, true);
  return schema;
}

v1::Schema Counter(std::string_view event, uint64_t index, std::string_view place) {
  v1::Schema schema = MakeSchema(
      "counter", event, {{"value"}, {"raw"}, {"enabled_ns"}, {"running_ns"}, {"elapsed_ns"}});
  AddField(schema, {place}, true);
  SetProperty(schema.mutable_properties(), "index", index);
  SetProperty(schema.mutable_properties(), "scale", "1");
  SetProperty(schema.mutable_properties(), "unit", event == "task-clock" ? "ns" : "");
  return schema;
}

v1::Schema SyscallSchema() {
  v1::Schema schema = MakeTaskSchema(kSyscallType, "execveat", {{"dirfd", v1::Field::SIGNED}});
  AddField(schema, {"path", v1::Field::STRING}).set_c_type(std::string(kStringArgument));
  AddField(schema, {"argv", v1::Field::STRING}).set_c_type(std::string(kStringsArgument));
  for (const char* name : {"duration_ns", "state", "result", "cut"}) AddField(schema, {name}, true);
  AddField(schema, {"dirfd.file", v1::Field::STRING}, true);
  AddField(schema, {"stack", v1::Field::STACK}, true);
  return schema;
}

Stream Profile(const rig::StreamShape& shape) {
  const rig::TestFrame caller =
      rig::TestFrame("main").In("/no/such/app").At(0x100, 4).Line("/no/a.c", 1);
  const rig::TestFrame leaf =
      rig::TestFrame("f").In("/no/lib.so").Line("/no/a.c", 2).Inlining("g", "/no/b.h", 2);
  v1::ArchivedFile code;
  code.set_path("/no/such/app");
  code.set_address(0x100);
  code.set_content("\x55\x48\x89\xe5\x90\xc3");
  v1::ArchivedFile source;
  source.set_kind(v1::ArchivedFile::SOURCE);
  source.set_path("/no/a.c");
  source.set_content("int main() {\n\tf();\n}\n");

  rig::ProfileBuilder stream(shape);
  stream.Samples(3, {caller, leaf}).Samples(1, {caller}, {.tid = 11}).Lose(1);
  stream.Samples(2, {caller, rig::TestFrame("").In("[kernel]")}, {.end = v1::Stack::TOO_DEEP});
  if (!shape.off_cpu) stream.Calls(5, caller, leaf);
  Stream messages = stream.Archive(code).Archive(source).Messages();
  // The builder's is the present time, and seeds are the same on every run.
  messages.front().mutable_header()->set_wall_offset_ns(1);
  return messages;
}

}  // namespace

std::vector<Stream> SeedStreams() {
  constexpr auto kText = v1::Field::STRING;
  constexpr auto kFrame = v1::Field::FRAME;
  constexpr auto kAddress = v1::Field::ADDRESS;
  const auto make = StreamMaker::Make;
  const v1::Schema histogram = MakeSchema(
      "histogram", "latency",
      {{"function", kText}, {"count"}, {"sum_ns"}, {"min_ns"}, {"max_ns"}, {"caller", kFrame}});
  const v1::Schema call = MakeTaskSchema(
      "call", "latency",
      {{"function", kText}, {"duration_ns"}, {"caller", kFrame}, {"stack", v1::Field::STACK}});
  return {
      Profile({}),
      Profile({.architecture = "aarch64", .off_cpu = true}),
      make("events.select = {name = 'sched:*'}",
           {CapturedEvent("sched:sched_switch", "switch.format"),
            Event("sched:sched_waking", {{"comm", kText}, {"pid"}, {"target_cpu"}})}),
      make("events.select = {name = 'syscalls:sys_enter_lseek'}",
           {CapturedEvent("syscalls:sys_enter_lseek", "lseek.format")}),
      make("functions.graph = true",
           {Event("ftrace:funcgraph_entry", {{"func", kAddress}, {"depth"}}),
            Event("ftrace:funcgraph_exit", {{"func", kAddress}, {"depth"}, {"rettime"}}),
            Event("ftrace:function", {{"ip", kAddress}, {"parent_ip", kAddress}})}),
      make("counters = {}", {Counter("cycles", 0, "tid"), Counter("instructions", 1, "tid")}),
      make("counters.interval = '1s'", {Counter("task-clock", 0, "cpu")}),
      make("latency = {functions = 'f', interval = '1s'}", {histogram}),
      make("latency.each = true", {call, histogram}),
      make("calls = {}", {MakeSchema("call_count", "calls",
                                     {{"function", kFrame}, {"caller", kFrame}, {"count"}})}),
      make("syscalls = {}", {SyscallSchema()}),
      make("syscalls = {summary = true, interval = '1s'}",
           {MakeSchema(kSyscallCountType, "syscalls",
                       {{"name", kText}, {"calls"}, {"errors"}, {"total_ns"}})}),
      make("usage = {}",
           {MakeTaskSchema(kProcessUsageType, "process",
                           {{"elapsed_ns"}, {"cpu_ns"}, {"labels", v1::Field::LABELS}}),
            MakeTaskSchema(kCgroupUsageType, "cgroup", {{"elapsed_ns"}, {"cpu_ns"}})}),
      make("watch.view = 'exec'",
           {MakeTaskSchema("watch", "exec", {{"ppid"}, {"args", kText}, {"args_cut"}}),
            MakeTaskSchema("watch", "exit", {{"signal", kText}, {"lifetime_ns"}})}),
      make("watch.view = 'disk'",
           {MakeTaskSchema("watch", "request", {{"device", kText}, {"bytes"}, {"duration_ns"}}),
            MakeSchema(
                "disk_histogram", "latency",
                {{"function", kText}, {"count"}, {"min_ns"}, {"max_ns"}, {"device", kText}})}),
      make("waits = {}", {MakeWakeupSchema(), MakeWaitSchema(), MakeThreadTimeSchema()}),
      make("memory = {}", {MakeMemorySchema("cpu-clock")}),
      make("attachments = {}", {MakeAttachmentSchema(), MakeAttachmentFdSchema()}),
      make("attachments = {watch = true, stats = true}",
           {MakeAttachmentSchema(),
            MakeSchema(
                kProgramStatsRow, "stats",
                {{"prog_id"}, {"prog_name", kText}, {"runs"}, {"run_time_ns"}, {"elapsed_ns"}})}),
  };
}

}  // namespace tracerd::fuzz
