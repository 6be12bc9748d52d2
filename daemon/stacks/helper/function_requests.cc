// The requests behind UserBinary.
#include "daemon/stacks/helper/handler.h"
#include "daemon/stacks/messages.h"
#include "lib/binary/usdt.h"

namespace tracerd::inline stacks {
namespace {

Status Ping(Binary& /*binary*/, WireReader& request, WireWriter& /*reply*/) {
  return request.Finish();
}

Status FindFunctions(Binary& binary, WireReader& request, WireWriter& reply) {
  Write(reply, binary.FindFunctions(request.Text()));
  return request.Finish();
}

Status FunctionAt(Binary& binary, WireReader& request, WireWriter& reply) {
  const uint64_t offset = request.Number();
  const std::optional<uint64_t> address = binary.elf().layout().AddressOf(offset);
  const std::optional<FunctionInfo> function = address ? binary.FunctionAt(*address) : std::nullopt;
  if (!function) return NotFound("no function covers offset {:#x}", offset);
  Write(reply, *function);
  return request.Finish();
}

Status ListUsdtProbes(Binary& binary, WireReader& request, WireWriter& reply) {
  Write(reply, FindUsdtProbes(binary.elf()));
  return request.Finish();
}

const Registered<HelperHandler> kPing({.name = kPingRequest, .handle = Ping});
const Registered<HelperHandler> kFind({.name = kFindFunctionsRequest, .handle = FindFunctions});
const Registered<HelperHandler> kAt({.name = kFunctionAtRequest, .handle = FunctionAt});
const Registered<HelperHandler> kUsdt({.name = kUsdtRequest, .handle = ListUsdtProbes});

}  // namespace
}  // namespace tracerd::inline stacks
