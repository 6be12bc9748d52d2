#include "daemon/kernel/syscalls/waiting_thread.h"

#include <unistd.h>

#include <algorithm>

#include "daemon/policy/access.h"
#include "lib/base/text.h"
#include "lib/tracefmt/event_format.h"

namespace tracerd::inline kernel_syscalls {
namespace {

// The kernel saves the auxiliary vector in words of the program's size, and its first type is
// small.
bool Runs32BitProgram(pid_t tid) {
  const std::string vector = ReadFile(fmt::format("/proc/{}/auxv", tid)).value_or("");
  return vector.size() >= 8 && LoadUnaligned<uint64_t>(vector.data()) > UINT32_MAX;
}

}  // namespace

std::optional<ThreadMemory> ThreadMemory::Open(const Caller& caller, pid_t tid) {
  // The fd stays with the address space that it was opened on, so the check comes second.
  StatusOr<Fd> memory = tracerd::Open(fmt::format("/proc/{}/mem", tid));
  StatusOr<Fd> pages = tracerd::Open(fmt::format("/proc/{}/pagemap", tid));
  if (!memory.ok() || !pages.ok() || !MayTrace(caller, tid).ok()) return std::nullopt;
  return ThreadMemory(*std::move(memory), *std::move(pages));
}

std::optional<uint64_t> ThreadMemory::PageEntry(uint64_t address) const {
  uint64_t entry = 0;
  const auto offset = static_cast<off_t>(address / getpagesize() * sizeof(entry));
  if (pread(pages_.get(), &entry, sizeof(entry), offset) <= 0) return std::nullopt;
  return entry;
}

std::string ThreadMemory::Read(uint64_t address, size_t bytes) const {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  size_t at_hand = 0;
  while (at_hand < bytes && (PageEntry(address + at_hand).value_or(0) & kPresentOrSwapped) != 0) {
    at_hand += getpagesize() - (address + at_hand) % getpagesize();
  }
  std::string content(std::min(bytes, at_hand), '\0');
  content.resize(std::max<ssize_t>(
      pread(memory_.get(), content.data(), content.size(), static_cast<off_t>(address)), 0));
  return content;
}

void ThreadMemory::Capture(const syscall_plan& plan, const SyscallRecord& record,
                           RecordParser& parser) const {
  for (const syscall_capture& capture : std::span(plan.capture, plan.captures)) {
    const auto kind = static_cast<syscall_capture_kind>(capture.kind);
    if (capture.time == CAPTURE_ON_SUCCESS || record.Find(kind, capture.argument)) continue;
    const uint64_t value = record.arguments[capture.argument];
    const auto add = [&](std::string_view bytes, bool is_cut) {
      parser.AddCopy({kind, capture.argument, is_cut ? ITEM_CUT : ITEM_WHOLE, bytes});
    };
    if (kind == CAPTURE_FILE) {
      const StatusOr<std::string> path = ReadLinkAt(
          AT_FDCWD, fmt::format("/proc/{}/fd/{}", record.sample.tid, static_cast<int>(value)));
      if (path.ok()) add(*path, false);
    } else if (kind == CAPTURE_STRING) {
      const std::string text = Read(value, capture.limit);
      const size_t end = text.find('\0');
      const bool is_cut = end == std::string::npos;
      if (!is_cut || text.size() == capture.limit) add(text.substr(0, end), is_cut);
    } else if (kind == CAPTURE_FIXED || kind == CAPTURE_ARRAY) {
      const uint64_t whole =
          kind == CAPTURE_FIXED
              ? capture.limit
              : uint64_t{static_cast<uint32_t>(record.arguments[capture.size_argument])} *
                    capture.unit;
      const size_t wanted = std::min<uint64_t>(whole, capture.limit);
      const std::string bytes = Read(value, wanted);
      if (value != 0 && bytes.size() == wanted) add(bytes, wanted < whole);
    }
  }
}

std::optional<WaitingThread> WaitingThread::Read(pid_t pid, pid_t tid) {
  // The number, the arguments, the stack pointer and the program counter.
  const std::string text = ReadFile(fmt::format("/proc/{}/syscall", tid)).value_or("");
  const std::vector<std::string_view> words = Words(text);
  if (words.size() != SYSCALL_ARGUMENTS + 3) return std::nullopt;
  const auto value = [&](size_t i) { return ParseInteger<uint64_t>(words[i], 16).value_or(0); };
  WaitingThread thread{.stack_pointer = value(SYSCALL_ARGUMENTS + 1),
                       .program_counter = value(SYSCALL_ARGUMENTS + 2)};
  // A kernel thread has no registers of user code.
  if (thread.program_counter == 0) return std::nullopt;
  syscall_entry& entry = thread.entry;
  entry.pid = pid;
  entry.tid = tid;
  entry.number = ParseInteger<int32_t>(words[0]).value_or(-1);
  entry.slot =
      SyscallNumbered(entry.number, thread.stack_pointer <= UINT32_MAX && Runs32BitProgram(tid))
          .slot;
  for (size_t i = 0; i < SYSCALL_ARGUMENTS; ++i) entry.arguments[i] = value(i + 1);
  return thread;
}

bool WaitingThread::IsInSameCall(const WaitingThread& other) const {
  return entry.number == other.entry.number && stack_pointer == other.stack_pointer &&
         program_counter == other.program_counter &&
         std::ranges::equal(entry.arguments, other.entry.arguments);
}

}  // namespace tracerd::inline kernel_syscalls
