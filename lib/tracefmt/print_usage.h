// Finds how an event's print format uses each field. The client does the printing; the daemon uses
// this to learn which symbols and strings it must send.
#pragma once

#include <string>
#include <vector>

#include "lib/tracefmt/event_format.h"

namespace tracerd::inline tracefmt {

struct FieldUsage {
  // Printed as a pointer.
  bool is_address = false;
  // Printed as the kernel symbol that it falls in, or as the kernel's text that it points to.
  bool needs_symbol = false;
  bool needs_string = false;
  // An array of chars that is not text, and so does not end at a NUL.
  bool is_binary = false;
};

struct PrintUsage {
  // One for each of the event's own fields.
  std::vector<FieldUsage> fields;
  // Names that the kernel left unresolved, which may be enumerators.
  std::vector<std::string> constants;
  bool uses_jiffies = false;
};

PrintUsage FindPrintUsage(const EventFormat& format);

}  // namespace tracerd::inline tracefmt
