// What probes need to know about the CPU: its calling convention, and its USDT operands.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/kernel/tracefs/probe_definition.h"

namespace tracerd::inline tracefs {

struct ProbeArchitecture {
  // As in an ELF header.
  uint16_t machine;
  // By their names in struct pt_regs.
  std::span<const std::string_view> argument_registers;
  // The fetch that gives a function's return address, at its entry.
  std::string_view return_address;
  // Sets the base and loads of `fetch` from an operand in the assembler's syntax. False if the
  // kernel cannot fetch it, such as one with an index register or a symbol.
  bool (*parse_operand)(std::string_view operand, ProbeFetch& fetch);
};

extern const ProbeArchitecture kX86_64Probes;
extern const ProbeArchitecture kArm64Probes;
const ProbeArchitecture& HostProbeArchitecture();

// Parses the arguments of a USDT note, such as "-4@%edi 8@-16(%rbp)", into fetches named arg1,
// arg2... An argument that cannot be fetched is nullopt.
std::vector<std::optional<ProbeFetch>> ParseUsdtArguments(const ProbeArchitecture& architecture,
                                                          std::string_view arguments);

}  // namespace tracerd::inline tracefs
