#include "daemon/kernel/tracefs/probe_definition.h"

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "daemon/kernel/tracefs/owner.h"
#include "daemon/kernel/tracefs/probe_architecture.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/spec/function_name.h"

namespace tracerd::inline tracefs {
namespace {

// How many calls a kretprobe can wait for at once: KRETPROBE_MAXACTIVE_MAX for a few sites. The
// kernel's default, about twice the CPUs, is too few for any function that sleeps.
size_t ReturnSlots(size_t sites) { return std::clamp<size_t>(65536 / sites, 512, 4096); }

const char* ControlFile(bool in_kernel) { return in_kernel ? "kprobe_events" : "uprobe_events"; }

bool IsWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, IsWordCharacter);
}

StatusOr<std::string> BaseText(const ProbeFetch& fetch, bool kernel_numbers_arguments) {
  const ProbeArchitecture& architecture = HostProbeArchitecture();
  switch (fetch.base) {
    case ProbeFetch::kArgument:
      if (kernel_numbers_arguments && fetch.number >= 1) return fmt::format("$arg{}", fetch.number);
      if (fetch.number < 1 || fetch.number > std::ssize(architecture.argument_registers)) {
        return Invalid("arg{} is not passed in a register: only arg1 to arg{} are", fetch.number,
                       architecture.argument_registers.size());
      }
      return fmt::format("%{}", architecture.argument_registers[fetch.number - 1]);
    case ProbeFetch::kReturnValue:
      return "$retval";
    case ProbeFetch::kStack:
      return "$stack";
    case ProbeFetch::kReturnAddress:
      return std::string(architecture.return_address);
    case ProbeFetch::kRegister:
      if (!IsWord(fetch.register_name)) break;
      return "%" + fetch.register_name;
    case ProbeFetch::kConstant:
      return fmt::format("\\{}", fetch.number);
    case ProbeFetch::kFileMemory:
      return fmt::format("@+{:#x}", static_cast<uint64_t>(fetch.number));
  }
  return Invalid("'{}' is not a register", Printable(fetch.register_name));
}

StatusOr<std::string> PlaceText(const ProbeSite& site) {
  if (site.file >= 0) {
    // The path is the daemon's own, so nothing that a caller wrote reaches the control file.
    return fmt::format("/proc/self/fd/{}:{:#x}{}", site.file, site.file_offset,
                       site.semaphore_offset ? fmt::format("({:#x})", site.semaphore_offset) : "");
  }
  if (site.address != 0) return fmt::format("{:#x}", site.address);
  if (!IsKernelName(site.symbol, false) ||
      (!site.module.empty() && !IsKernelName(site.module, false))) {
    return Invalid("'{}' is not a kernel function", Printable(site.symbol));
  }
  return site.module.empty() ? site.symbol : site.module + ":" + site.symbol;
}

// The kernel explains a refusal in its error log, above a copy of the command.
Status ExplainRefusal(const Status& refusal, const Tracepoint& event, const ProbeSite& site) {
  const std::string place = site.file >= 0        ? fmt::format("offset {:#x}", site.file_offset)
                            : site.symbol.empty() ? fmt::format("{:#x}", site.address)
                                                  : site.symbol;
  constexpr std::string_view kMark = "error: ";
  const std::string log = ReadTracefs("error_log").value_or("");
  const size_t command = log.rfind(fmt::format("/{} ", event.event));
  const size_t mark = command == std::string::npos ? command : log.rfind(kMark, command);
  if (mark == std::string::npos) {
    return ErrnoError(ErrnoOf(refusal), "the kernel refuses a probe on {}", place);
  }
  const size_t start = mark + kMark.size();
  return ErrnoError(ErrnoOf(refusal), "the kernel refuses a probe on {} ({})", place,
                    Printable(log.substr(start, log.find('\n', start) - start)));
}

}  // namespace

StatusOr<std::string> ProbeCommand(const Tracepoint& event, const ProbeSite& site,
                                   ProbeDefinition::When when, size_t sites) {
  const bool in_kernel = site.file < 0;
  const std::string kind = when == ProbeDefinition::kOnHit ? "p"
                           : in_kernel                     ? fmt::format("r{}", ReturnSlots(sites))
                                                           : "r";
  // The kernel takes $argN only where it knows a function's entry, which it does not by an address.
  // At a return the registers are no substitute, so there it is left to accept or refuse.
  const bool numbers_arguments =
      in_kernel && (site.address == 0 || when == ProbeDefinition::kOnReturn);
  ASSIGN_OR_RETURN(const std::string place, PlaceText(site));
  std::string line = fmt::format("{}:{}/{} {}", kind, event.system, event.event, place);
  for (const ProbeFetch& fetch : site.fetches) {
    if (!IsWord(fetch.name) || !IsWord(fetch.type)) {
      return Invalid("'{}:{}' is not a name and a type", Printable(fetch.name),
                     Printable(fetch.type));
    }
    ASSIGN_OR_RETURN(std::string text, BaseText(fetch, numbers_arguments));
    for (const int64_t offset : fetch.loads) text = fmt::format("{:+}({})", offset, text);
    line += fmt::format(" {}={}:{}", fetch.name, text, fetch.type);
    if (fetch.elements != 0) line += fmt::format("[{}]", fetch.elements);
  }
  return line + "\n";
}

StatusOr<ProbeDefinition> ProbeDefinition::Define(const std::vector<ProbeSite>& sites, When when,
                                                  std::vector<Status>* site_errors) {
  if (sites.empty()) return Invalid("a probe needs a place");
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  const bool in_kernel = sites.front().file < 0;
  if (!ControlExists(root, ControlFile(in_kernel))) {
    return Unsupported("this kernel has no {}: it needs {}", in_kernel ? "kprobes" : "uprobes",
                       in_kernel ? "CONFIG_KPROBE_EVENTS" : "CONFIG_UPROBE_EVENTS");
  }
  // The event's name is unique by itself, because kprobe_profile leaves out the group.
  Tracepoint event;
  ASSIGN_OR_RETURN(event.system, OwnerName());
  ASSIGN_OR_RETURN(event.event, NewOwnedName());

  ProbeDefinition probe({}, in_kernel);
  Status status;
  if (site_errors != nullptr) site_errors->clear();
  for (const ProbeSite& site : sites) {
    ASSIGN_OR_RETURN(const std::string command, ProbeCommand(event, site, when, sites.size()));
    status = WriteControl(root, ControlFile(in_kernel), command);
    if (status.ok()) {
      probe.tracepoint_ = event;
    } else {
      status = ExplainRefusal(status, event, site);
      if (site_errors == nullptr) return status;
    }
    if (site_errors != nullptr) site_errors->push_back(status);
  }
  if (probe.tracepoint_.event.empty()) return status;
  ASSIGN_OR_RETURN(probe.format_, LoadEventFormat(event));
  return probe;
}

ProbeDefinition::ProbeDefinition(Tracepoint tracepoint, bool in_kernel)
    : tracepoint_(std::move(tracepoint)), in_kernel_(in_kernel) {}

ProbeDefinition::ProbeDefinition(ProbeDefinition&& other) noexcept { *this = std::move(other); }

ProbeDefinition& ProbeDefinition::operator=(ProbeDefinition&& other) noexcept {
  std::swap(tracepoint_, other.tracepoint_);
  std::swap(format_, other.format_);
  std::swap(in_kernel_, other.in_kernel_);
  return *this;
}

ProbeDefinition::~ProbeDefinition() {
  if (tracepoint_.event.empty()) return;
  const Status status = RemoveProbe(tracepoint_, in_kernel_);
  if (!status.ok()) {
    Log(LogLevel::kWarning, "probe {} stays until the next sweep: {}", tracepoint_.name(),
        MessageOf(status));
  }
}

Status RemoveProbe(const Tracepoint& event, bool in_kernel) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  const std::string command = fmt::format("-:{}/{}\n", event.system, event.event);
  return RetryWhileBusy([&] { return WriteControl(root, ControlFile(in_kernel), command); });
}

uint64_t CountMissedHits(const std::vector<const ProbeDefinition*>& probes) {
  if (std::ranges::none_of(probes, &ProbeDefinition::in_kernel)) return 0;
  const std::string profile = ReadTracefs("kprobe_profile").value_or("");
  uint64_t missed = 0;
  for (const std::string_view line : Lines(profile)) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() == 3 && std::ranges::any_of(probes, [&](const ProbeDefinition* probe) {
          return probe->tracepoint().event == words[0];
        })) {
      missed += ParseInteger<uint64_t>(words[2]).value_or(0);
    }
  }
  return missed;
}

}  // namespace tracerd::inline tracefs
