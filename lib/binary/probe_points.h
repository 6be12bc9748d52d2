// Where to put probes to see each call of a function begin and end, with no return probe.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/binary/control_flow.h"
#include "lib/binary/names.h"

namespace tracerd::inline binary {

struct ProbePoint {
  enum Role : uint8_t {
    kEntry,
    // A jump back to the entry, after which the entry's probe fires though no call was made.
    kRestart,
    // One of the function's own return instructions.
    kReturn,
    // A return of a function that this one tail-calls. It ends the call only if the stack is as it
    // was at the entry.
    kCalleeReturn,
    // A jump whose target is unknown. Like kCalleeReturn, it ends the call only if the stack is as
    // it was at the entry.
    kJumpAway,
  };

  uint64_t address = 0;
  Role role = kEntry;
  uint32_t taken_when = kAlways;
  // As FlowInstruction::emulated.
  bool emulated = false;

  bool operator==(const ProbePoint&) const = default;
};

struct ProbePoints {
  // The entry comes first.
  std::vector<ProbePoint> points;
  // The function tail-calls another, whose time counts as its own.
  bool hands_over = false;
  // The function may leave by a jump with an unknown target, and is then timed only up to the jump.
  bool ends_at_jump = false;
};

// What the search needs of an ELF file, by ELF address.
struct CodeView {
  uint16_t machine = 0;
  std::function<std::string_view(uint64_t address, uint64_t size)> bytes_at;
  std::function<std::optional<FunctionInfo>(uint64_t address)> function_at;
  std::function<std::optional<uint64_t>(std::string_view symbol)> address_of;
};

// Every point is on a decoded instruction boundary. An error says why there can be no probes.
StatusOr<ProbePoints> FindProbePoints(const CodeView& code, const FunctionInfo& function,
                                      bool with_exits);

}  // namespace tracerd::inline binary
