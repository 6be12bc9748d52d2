// What `tracerctl doctor` says about names.
#include "daemon/policy/permissions.h"
#include "daemon/source/catalog.h"
#include "daemon/stacks/messages.h"
#include "daemon/stacks/symbolizer.h"
#include "lib/base/text.h"

namespace tracerd::inline stacks {
namespace {

v1::Finding CheckHelper(const Caller& caller) {
  Symbolizer symbolizer(caller);
  const CodeFileRef file =
      symbolizer.AddFile(Open("/proc/self/exe").value_or(Fd()), "/proc/self/exe");
  const Status status = symbolizer.Ask(*file, kPingRequest, "").status();
  if (status.ok())
    return MakeFinding("user names", v1::Finding::WORKS, "the symbol helper answers");
  return MakeFinding("user names", v1::Finding::UNAVAILABLE, MessageOf(status),
                     "install tracerd-symbols with tracerd, and let the daemon keep CAP_SETUID and "
                     "CAP_SETGID");
}

v1::Finding CheckKernelSymbols() {
  // The first lines tell whether addresses are hidden, and the whole takes long to read.
  std::string start(4096, '\0');
  const StatusOr<Fd> fd = Open("/proc/kallsyms");
  const bool readable = fd.ok() && ReadUpTo(fd->get(), start.data(), start.size()).value_or(0) > 0;
  const std::vector<std::string_view> lines = Lines(start);
  if (readable && std::ranges::any_of(lines, [](std::string_view line) {
        return ParseInteger<uint64_t>(line.substr(0, line.find(' ')), 16).value_or(0) != 0;
      })) {
    return MakeFinding("kernel names", v1::Finding::WORKS, "from /proc/kallsyms");
  }
  return MakeFinding("kernel names", v1::Finding::UNAVAILABLE,
                     "the daemon cannot see the addresses in /proc/kallsyms",
                     "let it keep CAP_SYSLOG, and set kernel.kptr_restrict below 2");
}

const Registered<DoctorCheck> kCheck({.order = 60, .run = [](const Caller& caller) {
                                        std::vector<v1::Finding> findings = {CheckHelper(caller)};
                                        if (PermissionsOf(caller).see_kernel_addresses) {
                                          findings.push_back(CheckKernelSymbols());
                                        }
                                        return findings;
                                      }});

}  // namespace
}  // namespace tracerd::inline stacks
