// The records of the BPF programs for system calls, whose captures a traced program chooses.
#include "daemon/sources/syscalls/call_rows.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"

namespace tracerd::fuzz {
namespace {

using sources::syscalls::CallRows;
using sources::syscalls::CaptureOptions;
using sources::syscalls::CapturesFor;

constexpr CaptureOptions kCaptureOptions = {.data_bytes = 32};

bool Decode(std::string_view input) {
  const std::vector<uint64_t> words = WordsOf(input);
  const std::string_view bytes(reinterpret_cast<const char*>(words.data()), words.size() * 8);
  if (bytes.size() < sizeof(syscall_record)) return false;
  uint64_t written = 0;
  BatchBuilder builder(0, [&](const v1::Batch& /*batch*/, uint64_t rows) { written += rows; });
  RecordParser parser;
  CallRows(builder, kCaptureOptions).Write(parser.Parse(bytes), kSyscallReturned, 0);
  builder.Flush(0);
  Require(written == 1, "each record becomes one row");
  return true;
}

Seeds RecordSeeds() {
  Seeds seeds;
  for (const char* name : {"openat", "execve", "connect", "recvmsg", "writev", "ppoll", "wait4"}) {
    const Syscall& call = *SyscallOfTracepoint(name);
    std::string& seed = seeds.emplace_back(BytesOf(
        syscall_record{.tag = {.kind = RECORD_EXIT}, .entry = {.slot = call.slot}, .result = 1}));
    for (const syscall_capture& capture : CapturesFor(call, kCaptureOptions)) {
      seed += BytesOf(syscall_item{capture.kind, capture.argument, ITEM_WHOLE, 32});
      seed += Packed<uint64_t>({2, 0, 0x61, 0x62});
    }
  }
  return seeds;
}

const Registered<Parser> kSyscalls(
    {.target = "perf_records", .name = "syscalls", .seeds = RecordSeeds, .run = Decode});

}  // namespace
}  // namespace tracerd::fuzz
