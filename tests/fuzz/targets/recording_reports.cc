// A recording's inside: mutated messages in a sound file, through tracerctl's own verbs, in every
// view and format that a report registers.
#include <google/protobuf/stubs/logging.h>

#include "client/cli/parser.h"
#include "client/reports/report.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/binary/bytes.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/parser.h"
#include "tests/fuzz/seed_streams.h"
#include "tests/fuzz/stored_recording.h"

namespace tracerd::fuzz {
namespace {

// A constant column claims any number of rows in a few bytes. Millions are allowed, and slow.
constexpr uint64_t kMaxRows = 500;
constexpr uint64_t kRefusedRows = 16 << 20;
constexpr size_t kMaxOutputBytes = 32 * kMiB;

// The first part of an input. Each further part is a stream's index, and then a message.
struct Choices {
  uint8_t command;
  // A bit for each of kOptions.
  uint16_t options;
  uint16_t streams;
  uint8_t many_hosts;

  RecordingShape Shape() const { return {streams, many_hosts % 2 != 0}; }
} __attribute__((packed));

constexpr std::pair<const char*, const char*> kOptions[] = {
    {"by", "host"},
    {"by", "comm,cpu"},
    {"limit", "2"},
    {"inline", ""},
    {"invert", ""},
    {"physical", ""},
    {"summary", ""},
    {"verbose", ""},
    {"asm", ""},
    {"source", ""},
    {"since", "0.5s"},
    {"page-size", "2M"},
    {"option", "sym-offset,sym-addr,record-tgid,funcgraph-abstime,nofuncgraph-proc"}};

struct Command {
  std::string verb, format, view;
};

std::vector<Command> CommandsFor(const v1::SessionSpec& spec) {
  std::vector<Command> commands;
  for (const ReportKind& kind : Registered<ReportKind>::All()) {
    if (std::ranges::none_of(spec.sources(), [&](const v1::SourceSpec& source) {
          return std::ranges::count(kind.sources, source.kind_case()) != 0;
        })) {
      continue;
    }
    for (const std::string& format : FormatNames(kind.formats)) {
      commands.push_back({"report", format, ""});
      if (format != "text" && format != "json" && format != "csv") continue;
      for (const std::string& view : kind.views) commands.push_back({"report", format, view});
    }
  }
  if (std::ranges::any_of(spec.sources(), &v1::SourceSpec::has_samples)) {
    for (const char* format : {"text", "json", "csv"}) commands.push_back({"annotate", format});
    for (const char* format : {"text", "json", "csv", "html", "svg"})
      commands.push_back({"diff", format});
  }
  // The registry's order is the linker's.
  std::ranges::sort(commands, {},
                    [](auto& one) { return std::tie(one.verb, one.format, one.view); });
  if (commands.empty()) commands.push_back({"report", "text"});
  return commands;
}

Arguments ArgumentsFor(const Command& command, uint16_t options, const std::string& input,
                       const std::string& output) {
  static const MemoryFile baseline = [] {
    std::vector<StoredMessage> messages;
    const Stream profile = SeedStreams().front();
    for (const v1::StreamMessage& one : profile) messages.push_back({0, one.SerializeAsString()});
    return MemoryFile(StoredRecording({}, messages));
  }();
  Arguments arguments{{{"format", command.format}, {"output", output}, {"no-debuginfod"}}, {input}};
  if (command.verb == "diff") arguments.operands.push_back(baseline.path());
  if (!command.view.empty()) arguments.options.push_back({"view", command.view});
  if (command.view == "growth") {
    arguments.options.push_back({"range", kSeedRange});
    arguments.options.push_back({"hot", kSeedHotRange});
  }
  for (size_t bit = 0; bit < std::size(kOptions); ++bit) {
    if (options >> bit & 1)
      arguments.options.push_back({kOptions[bit].first, kOptions[bit].second});
  }
  return arguments;
}

void CheckOutput(const std::string& format, std::string_view output) {
  Require(output.size() <= kMaxOutputBytes, "a small recording gives a bounded report");
  if (format == "json") RequireJsonLines(output);
  if (format == "text" || format == "csv" || format == "svg" || format == "folded" ||
      format == "bpftool" || format == "perf-script")
    RequirePrintable(output);
  if (format == "html") {
    Require(output.find("<!--") == std::string_view::npos, "no name can change how a script ends");
  }
}

bool Report(std::string_view input) {
  const google::protobuf::LogSilencer invalid_utf8_is_expected;
  const Parts parts(input);
  const auto choices = LoadAt<Choices>(parts[0], 0);
  std::vector<StoredMessage> messages;
  v1::SessionSpec spec;
  uint64_t rows = 0;
  for (size_t i = 1; i < parts.size(); ++i) {
    if (parts[i].empty()) continue;
    messages.push_back({LoadAt<uint8_t>(parts[i], 0), std::string(parts[i].substr(1))});
    v1::StreamMessage message;
    if (!message.ParseFromString(messages.back().bytes)) continue;
    if (messages.size() == 1) spec = message.header().spec();
    for (const v1::Table& table : message.batch().tables()) {
      if (table.rows() < kRefusedRows) rows += table.rows();
    }
  }
  if (rows > kMaxRows) return false;

  const std::vector<Command> commands = CommandsFor(spec);
  const Command& command = commands[choices.command % commands.size()];
  const MemoryFile recording(StoredRecording(choices.Shape(), messages));
  const MemoryFile output;
  const Arguments arguments =
      ArgumentsFor(command, choices.options, recording.path(), output.path());
  if (!FindVerb(command.verb).value()->run(arguments).ok()) return false;
  // That view's text is CSV, which keeps a name's bytes unless it goes to a terminal.
  const bool is_csv = command.view == "samples" && command.format == "text";
  CheckOutput(is_csv ? "csv" : command.format, output.Contents());
  return true;
}

std::string Seed(Choices choices, const Stream& messages) {
  std::vector<std::string> parts = {BytesOf(choices)};
  for (const v1::StreamMessage& message : messages) {
    for (int stream = 0; stream < choices.streams; ++stream) {
      parts.push_back(static_cast<char>(stream) + message.SerializeAsString());
    }
  }
  return Parts::Join(parts);
}

// Each stream with each of its commands, alone; and as two hosts, and two runs, with one.
Seeds ReportSeeds() {
  Seeds seeds;
  for (const Stream& stream : SeedStreams()) {
    const v1::SessionSpec& spec = stream.front().header().spec();
    const std::vector<Command> commands = CommandsFor(spec);
    for (uint8_t index = 0; index < static_cast<uint8_t>(commands.size()); ++index) {
      const Command& command = commands[index];
      const bool is_refused =
          (command.format == "gmon" && spec.sources(0).samples().off_cpu()) ||
          (command.view == "calls" && spec.sources(0).syscalls().summary()) ||
          (command.view == "latency" && spec.sources(0).watch().view() == "exec") ||
          (command.format == "csv" && command.verb == "report" && command.view.empty() &&
           spec.sources_size() > 1);
      if (is_refused) continue;
      seeds.push_back(Seed({.command = index, .streams = 1}, stream));
      if (command.format != "text" || !command.view.empty()) continue;
      seeds.push_back(Seed({.command = index, .streams = 2, .many_hosts = 1}, stream));
      seeds.push_back(Seed({.command = index, .streams = 2}, stream));
    }
  }
  return seeds;
}

void MutateChoices(std::string& part, Mutator& mutator) {
  auto choices = LoadAt<Choices>(part, 0);
  if (mutator.OneIn(10)) {
    choices.streams =
        mutator.OneIn(20) ? mutator.MutateNumber(choices.streams) : 1 + mutator.Below(3);
    choices.many_hosts = mutator.Below(2);
  } else if (mutator.OneIn(2)) {
    choices.options ^= 1 << mutator.Below(std::size(kOptions));
  } else {
    choices.command = mutator.Below(256);
  }
  part = BytesOf(choices);
}

void MutateMessage(std::string& part, Mutator& mutator) {
  const google::protobuf::LogSilencer invalid_utf8_is_expected;
  v1::StreamMessage message;
  if (part.empty() || mutator.OneIn(20) || !message.ParseFromString(part.substr(1))) {
    return mutator.MutateBytes(part);
  }
  // Some faults need two values of one batch to be odd.
  for (int left = message.has_batch() ? 1 + mutator.Below(3) : 1; left > 0; --left) {
    mutator.MutateMessage(message);
  }
  part = part[0] + message.SerializeAsString();
}

void MutateRecording(std::string& input, Mutator& mutator) {
  const Parts views(input);
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::max<size_t>(views.size(), 2); ++i) parts.emplace_back(views[i]);
  const auto any_message = [&] { return parts.begin() + 1 + mutator.Below(parts.size() - 1); };
  if (mutator.OneIn(8)) {
    MutateChoices(parts[0], mutator);
  } else if (!mutator.OneIn(12)) {
    MutateMessage(*any_message(), mutator);
  } else if (mutator.OneIn(2)) {
    parts.erase(any_message());
  } else {
    const std::string copy = *any_message();
    parts.insert(any_message(), copy);
  }
  input = Parts::Join(parts);
}

const Registered<Parser> kReports(
    {.target = "recordings",
     .name = "reports",
     .seeds = ReportSeeds,
     .words =
         "</script> <!-- \x1b[2J \" \\ ; , nan inf 1e308 -1 sample counter event call histogram "
         "sched:sched_wakeup sched:sched_process_fork ftrace:print kprobe: cpu-clock cycles "
         "branches branch-misses unsupported frequency period lower_bound tracepoint",
     .run = Report,
     .mutate = MutateRecording});

}  // namespace
}  // namespace tracerd::fuzz
