#include "daemon/kernel/probes/moved_code_guard.h"

#include <unistd.h>

namespace tracerd::inline probes {
namespace {

#if defined(__aarch64__)
constexpr std::string_view kBreakpoint("\xa0\x00\x20\xd4", 4);
#else
constexpr std::string_view kBreakpoint = "\xcc";
#endif
constexpr size_t kComparedBytes = 16;

struct GuardedSite {
  std::string path;
  // From the start of the program's code.
  uint64_t distance = 0;
  // What the file has there.
  std::string code;
};

// Whether `copy` is `code` with a breakpoint at its start, and perhaps more later.
bool IsProbedCopy(std::string_view copy, std::string_view code) {
  if (copy.size() != code.size() || !copy.starts_with(kBreakpoint)) return false;
  for (size_t at = 0; at < code.size(); at += kBreakpoint.size()) {
    const std::string_view unit = copy.substr(at, kBreakpoint.size());
    if (unit != kBreakpoint && unit != code.substr(at, unit.size())) return false;
  }
  return true;
}

std::vector<GuardedSite> FindGuardedSites(const UprobeLayout& layout) {
  std::vector<GuardedSite> guarded;
  for (const UserBinary& file : layout.files) {
    const uint64_t code_offset = file.MovableCodeOffset().value_or(kNever);
    for (const UprobeSite& site : layout.sites) {
      const uint64_t offset = site.place.file_offset;
      if (site.place.file != file.fd() || offset < code_offset) continue;
      std::string code(kComparedBytes, '\0');
      if (pread(file.fd(), code.data(), code.size(), static_cast<off_t>(offset)) <= 0) continue;
      guarded.push_back({file.path(), offset - code_offset, std::move(code)});
    }
  }
  return guarded;
}

bool RemoveBreakpoint(const hold_request& request, const GuardedSite& site) {
  const auto tid = static_cast<pid_t>(request.tid);
  const uint64_t in_copy = request.code_start + site.distance - request.destination;
  const uint64_t address = request.source + in_copy;
  return in_copy < request.length &&
         IsProbedCopy(ReadThreadMemory(tid, address, kComparedBytes), site.code) &&
         WriteThreadMemory(tid, address, site.code.substr(0, kBreakpoint.size()));
}

}  // namespace

void GuardMovedCode(const SourceContext& context, UprobeLayout& layout,
                    std::function<void(const std::string& path)> on_moved) {
  std::vector<GuardedSite> guarded = FindGuardedSites(layout);
  if (guarded.empty()) return;
  // The user did not ask for these probes, so nothing about them is worth a note.
  v1::Grant unused_grant;
  const SourceContext quiet{context.caller, context.session, context.spec, context.target,
                            context.quotas, context.builder, unused_grant};
  const auto hold = ThreadHold::Create(
      context.caller,
      [guarded = std::move(guarded), on_moved = std::move(on_moved)](const hold_request& request) {
        for (const GuardedSite& site : guarded) {
          if (RemoveBreakpoint(request, site)) on_moved(site.path);
        }
      });
  if (!hold.ok()) return;
  for (const auto& [function, program] : {std::pair("mprotect", ThreadHold::kOnProtectCode),
                                          std::pair("mremap", ThreadHold::kOnRemapCode)}) {
    const FunctionName name{"libc", function};
    const StatusOr<CallPlan> plan = PlanUserFunctions(quiet, layout.files.front().symbolizer(),
                                                      {&name, 1}, Returns::kUnseen, SIZE_MAX);
    if (!plan.ok()) continue;
    std::vector<ProbeSite> places;
    for (const PlannedSite& site : plan->sites) {
      places.push_back({.file = plan->files[site.file].fd(), .file_offset = site.address});
    }
    std::ranges::copy(plan->files, std::back_inserter(layout.files));
    layout.AddHold(*hold, program, places);
  }
}

}  // namespace tracerd::inline probes
