// A question that the helper answers about one ELF file. The files in this folder are built into
// tracerd-symbols and not into the daemon, which asks through Symbolizer::Ask:
//
//   const Registered<HelperHandler> kUsdt({.name = "usdt", .handle = ListUsdtProbes});
#pragma once

#include <string_view>

#include "daemon/stacks/wire.h"
#include "lib/base/registry.h"
#include "lib/binary/binary.h"

namespace tracerd::inline stacks {

struct HelperHandler {
  std::string_view name;
  // An error reaches the daemon with its code and message.
  Status (*handle)(Binary& binary, WireReader& request, WireWriter& reply);
};

}  // namespace tracerd::inline stacks
