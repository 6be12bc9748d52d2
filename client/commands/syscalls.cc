// tracerctl syscalls: list or count system calls, as strace does.
#include "client/commands/measure.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/stream/syscall_rows.h"

namespace tracerd::inline commands {
namespace {

std::vector<Option> SyscallsOptions() {
  return JoinOptions(
      {{{"event", 'e', "CALL,...",
         "only these calls, globs or classes, such as %file, %net or %process; !CALL leaves one "
         "out"},
        {"failed", 'Z', "", "only the calls that return an error"},
        {"slower-than", 0, "TIME", "only the calls that take at least this long"},
        {"stack", 'k', "", "add each call's user stack"},
        {"string-limit", 's', "N",
         "show up to N bytes of the data that is read or written, 4096 at most"},
        {"summary", 'c', "", "give counts, errors and time for each call, in place of the lines"},
        {"interval", 'I', "TIME", "with -c: a summary this often, and not only at the end"},
        {"follow-forks", 'f', "", "as in strace; children are always followed"},
        {"syscall-times", 'T', "", "as in strace; durations are always shown"},
        {"decode-fds", 'y', "", "as in strace; what each fd refers to is always shown"}},
       MeasureOptions({v1::SourceSpec::kSyscalls})});
}

// As in strace, a list may start with "trace=", and a "!" before it is for all of it.
Status AddCalls(std::string_view list, v1::SyscallsSpec& spec) {
  constexpr std::string_view kQualifier = "trace=";
  if (list.starts_with(kQualifier)) list.remove_prefix(kQualifier.size());
  if (list.find('=') != std::string_view::npos) {
    return Invalid("-e takes calls, such as -e openat,%net; of strace's qualifiers, only trace=");
  }
  if (Trim(list).empty()) return Invalid("-e needs a value");
  const bool leaves_out = list.starts_with('!');
  for (const std::string_view item : Split(list, ',')) {
    std::string name = Printable(Trim(item));
    // strace takes these classes without a "%" too.
    const size_t start = name.starts_with('!') ? 1 : 0;
    if (std::ranges::count(Words("desc file ipc memory network process signal"),
                           name.substr(start))) {
      name.insert(start, "%");
    }
    if (!name.empty()) spec.add_calls(leaves_out && !name.starts_with('!') ? "!" + name : name);
  }
  return OkStatus();
}

StatusOr<int> RunSyscalls(const Arguments& arguments) {
  Measurement measurement;
  v1::SyscallsSpec& spec = *measurement.spec.add_sources()->mutable_syscalls();
  for (const std::string& list : arguments.All("event")) RETURN_IF_ERROR(AddCalls(list, spec));
  ASSIGN_OR_RETURN(const uint64_t slower_than_ns, arguments.DurationNs("slower-than"));
  ASSIGN_OR_RETURN(const uint64_t interval_ns, arguments.DurationNs("interval", 0, kMillisecond));
  ASSIGN_OR_RETURN(const uint64_t data_bytes, arguments.SizeBytes("string-limit"));
  spec.set_failed(arguments.Has("failed"));
  spec.set_slower_than_ns(slower_than_ns);
  spec.set_stack(arguments.Has("stack"));
  spec.set_summary(arguments.Has("summary") || arguments.Text("view") == "summary");
  spec.set_interval_ns(interval_ns);
  // People give strace a huge size to mean "all".
  spec.set_data_bytes(std::min(data_bytes, kMaxSyscallDataBytes));
  if (interval_ns != 0 && !spec.summary()) return Invalid("--interval goes with -c");
  if (arguments.Has("follow-forks") && arguments.Has("no-children")) {
    return Invalid("-f follows children, and --no-children leaves them out: give one of the two");
  }
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kSyscalls({.name = "syscalls",
                                  .summary = "list or count system calls, as strace does",
                                  .takes_command = true,
                                  .options = SyscallsOptions,
                                  .run = RunSyscalls});

}  // namespace
}  // namespace tracerd::inline commands
