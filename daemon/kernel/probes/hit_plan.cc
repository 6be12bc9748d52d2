#include "daemon/kernel/probes/hit_plan.h"

#include <elf.h>

#include "daemon/kernel/tracefs/probe_architecture.h"

namespace tracerd::inline probes {
namespace {

// In the order of struct pt_regs.
constexpr std::string_view kX86Registers[] = {"r15", "r14",     "r13", "r12", "bp",    "bx", "r11",
                                              "r10", "r9",      "r8",  "ax",  "cx",    "dx", "si",
                                              "di",  "orig_ax", "ip",  "cs",  "flags", "sp"};
constexpr std::string_view kArm64Registers[] = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",    "x10", "x11",
    "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",   "x22", "x23",
    "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",  "pstate"};

bool IsArm64() { return HostProbeArchitecture().machine == EM_AARCH64; }

ProbeFetch ProgramCounter(std::string name) {
  return {.name = std::move(name),
          .base = ProbeFetch::kRegister,
          .register_name = IsArm64() ? "pc" : "ip"};
}

// The same fetch from a register or a constant; unchanged if there is no such way.
ProbeFetch Simplified(ProbeFetch fetch) {
  const auto& arguments = HostProbeArchitecture().argument_registers;
  if (fetch.base == ProbeFetch::kArgument && fetch.number >= 1 &&
      fetch.number <= std::ssize(arguments)) {
    fetch.register_name = arguments[fetch.number - 1];
  } else if (fetch.base == ProbeFetch::kStack) {
    fetch.register_name = "sp";
  } else if (fetch.base == ProbeFetch::kReturnAddress) {
    fetch.register_name = IsArm64() ? "x30" : "sp";
    if (!IsArm64()) fetch.loads.insert(fetch.loads.begin(), 0);
  } else {
    return fetch;
  }
  fetch.base = ProbeFetch::kRegister;
  return fetch;
}

std::optional<hit_field> PlanField(const ProbeFetch& fetch, const EventFormat& format) {
  const EventField* place = format.Find(fetch.name);
  if (place == nullptr || fetch.loads.size() > HIT_MAX_LOADS) return std::nullopt;
  hit_field field{.offset = static_cast<uint16_t>(place->offset),
                  .size = static_cast<uint16_t>(place->size),
                  .register_word = HIT_NO_REGISTER,
                  .load_count = static_cast<uint8_t>(fetch.loads.size()),
                  .is_text = place->layout == EventField::kDataLoc};
  if (fetch.loads.empty()) {
    // Only memory has more than a word to give.
    if (place->size > sizeof(uint64_t)) return std::nullopt;
  } else {
    std::copy(fetch.loads.begin(), fetch.loads.end() - 1, field.loads);
    field.last_load = fetch.loads.back();
  }
  if (fetch.base == ProbeFetch::kConstant) {
    field.number = fetch.number;
    return field;
  }
  const auto registers =
      IsArm64() ? std::span<const std::string_view>(kArm64Registers) : kX86Registers;
  const auto word = std::ranges::find(registers, fetch.register_name);
  if (fetch.base != ProbeFetch::kRegister || word == registers.end()) return std::nullopt;
  field.register_word = word - registers.begin();
  return field;
}

}  // namespace

StatusOr<hit_plan> PlanHit(const ProbeSite& site, const EventFormat& format) {
  std::vector<ProbeFetch> fetches = site.fetches;
  fetches.push_back(ProgramCounter("__probe_ip"));
  if (fetches.size() > HIT_MAX_FIELDS || format.fixed_size >= HIT_MAX_BYTES) {
    return Unsupported("in a target of so many threads, a probe records fewer values; give fewer");
  }
  hit_plan plan{.tracepoint = static_cast<uint16_t>(format.id),
                .fixed_size = static_cast<uint16_t>(format.fixed_size)};
  for (size_t i = 0; i < fetches.size(); ++i) {
    const std::optional<hit_field> field = PlanField(Simplified(fetches[i]), format);
    if (!field) {
      return Unsupported("{} cannot be recorded in a target of so many threads", fetches[i].name);
    }
    plan.fields[i] = *field;
  }
  return plan;
}

}  // namespace tracerd::inline probes
