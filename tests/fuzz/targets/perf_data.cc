// perf.data files and pipes, through the converter and the stream's reader.
#include "lib/stream/reader.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/parser.h"
#include "tests/rig/files.h"
#include "tests/support/perf_data_builder.h"

namespace tracerd::fuzz {
namespace {

using rig::PackedBytes;

constexpr uint64_t kCode = 0x400000;
constexpr uint64_t kStack = 0x7f0000000000;
constexpr uint64_t kKernelText = 0xffffffff81000000;
constexpr std::string_view kFormat =
    "name: probe\nID: 7\nformat:\n"
    "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
    "\tfield:void * site;\toffset:8;\tsize:8;\tsigned:0;\n"
    "\tfield:__data_loc char[] name;\toffset:16;\tsize:4;\tsigned:0;\n\n"
    "print fmt: \"%pS %s\", REC->site, __get_str(name)\n";

Binary& Program() {
  static const std::unique_ptr<Binary> program =
      Binary::Open(rig::Workload("split_spin"), {}).value();
  return *program;
}

struct RowCounter : Consumer {
  void OnRows(const Rows& rows) override { count += rows.end - rows.begin; }
  void OnNote(const StreamInfo& /*stream*/, const v1::Note& note) override {
    RequirePrintable(note.text());
  }
  uint64_t count = 0;
};

bool Convert(std::string_view input) {
  rig::OneBinary code(&Program());
  code.kallsyms = "ffffffff81000000 T _stext\nffffffff81000100 T f\nffffffff81000200 T _etext\n";
  const auto messages = rig::ConvertBytes(
      input, code, input.size() % 2 ? TracepointRows::kEvents : TracepointRows::kSamples);
  if (!messages.ok()) {
    RequirePrintable(MessageOf(messages.status()));
    return false;
  }
  RowCounter rows;
  StreamReader reader(rows);
  bool has_note = false;
  for (const v1::StreamMessage& message : *messages) {
    Require(v1::StreamMessage().ParseFromString(message.SerializeAsString()),
            "a message reads back");
    RequireOk(reader.Add(0, message));
    has_note = has_note || !message.batch().notes().empty();
  }
  RequireOk(reader.Finish());
  const v1::StreamMessage& last = messages->back();
  Require(last.has_summary() ? last.summary().delivered() == rows.count : has_note,
          "the summary counts the rows, or a note says why there is none");
  return true;
}

// A group of a clock and a tracepoint, with every kind of stack.
rig::PerfDataBuilder RunWith(uint64_t fields) {
  rig::PerfDataBuilder file(fields | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW);
  for (const auto& [type, config] : {std::pair(PERF_TYPE_SOFTWARE, 0), {PERF_TYPE_TRACEPOINT, 7}}) {
    perf_event_attr& attr = file.AddEvent(type, config);
    attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
    // On x86-64 the frame pointer, the stack pointer and the program counter.
    attr.sample_regs_user = 0b111 << 6;
  }
  file.AddFormat(kFormat);
  file.Map(0, -1, kKernelText, 0x200, kKernelText, "[kernel.kallsyms]_text");
  file.Map(0, -1, kKernelText + 0x1000, 0x200, 0, "[ext4]");
  file.Other(PERF_RECORD_KSYMBOL, 0, PackedBytes(kKernelText + 0x2000, 64, 1) + "bpf_prog_1");
  file.records += rig::PerfRecordBytes(kBuildIdRecord, std::string(28, '\1') + "/bin/app");
  file.records += rig::PerfRecordBytes(kFeatureRecord, PackedBytes(6UL, 6) + "x86_64");
  file.Exec(1, 5, "app");
  file.Map(2, 5, kCode, 0x8000, 0, "/bin/app");
  file.Map(3, 5, kCode + 0x4000, 0x1000, 0, "//anon");
  file.Fork(4, 6, 5);
  const uint64_t ip = kCode + Program().FindFunctions("spin_heavy").functions.at(0).file_offset;
  for (const uint32_t event : {0, 1}) {
    std::string rest =
        fields & PERF_SAMPLE_READ ? PackedBytes(2UL, 5UL + event, 100UL, 3UL, 101UL) : "";
    rest +=
        PackedBytes(5UL, PERF_CONTEXT_KERNEL, kKernelText + 0x110, PERF_CONTEXT_USER, ip, ip + 9);
    rest +=
        PackedBytes(28, 7, 6, kKernelText + 0x110, 4 << 16 | 20) + std::string("name\0\0\0\0", 8);
    if (fields & PERF_SAMPLE_STACK_USER) {
      rest += PackedBytes(PERF_SAMPLE_REGS_ABI_64, 0, kStack + 8, kStack, ip);
      rest += PackedBytes(24UL, ip + 9, kStack + 16, kCode + 0x4001, 24UL);
    }
    file.Sample({10 - event, event, 6, kKernelText + 0x110, 1, rest});
  }
  file.Other(PERF_RECORD_LOST, 11, PackedBytes(100UL, 2UL));
  file.EndRound();
  return file;
}

Seeds FileSeeds() {
  const rig::PerfDataBuilder stacks = RunWith(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
  const rig::PerfDataBuilder group = RunWith(PERF_SAMPLE_READ | PERF_SAMPLE_CPU);
  return {stacks.AsFile(), stacks.AsPipe(), group.AsFile(), group.AsPipe(), stacks.AsPipe(100)};
}

const Registered<Parser> kFiles({.target = "perf_data",
                                 .name = "files",
                                 .seeds = FileSeeds,
                                 .words = "[vdso] //anon [kernel.kallsyms]_stext aarch64 \x1b[2J",
                                 .run = Convert});

}  // namespace
}  // namespace tracerd::fuzz
