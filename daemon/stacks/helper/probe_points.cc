// Answers daemon/kernel/probes/user_plan.cc: where to probe each of a list of functions.
#include "lib/binary/probe_points.h"

#include "daemon/stacks/helper/handler.h"

namespace tracerd::inline stacks {
namespace {

// Go's compiled functions keep their goroutine in a register, which assembly and C need not do.
StatusOr<bool> RunsOnGoroutine(Binary& binary, const FunctionInfo& function) {
  if (!binary.is_go() || function.raw_name.find('.') == std::string::npos ||
      binary.IsGoAssembly(function)) {
    return false;
  }
  if (binary.AddressOfSymbol("runtime.morestack") &&
      !binary.AddressOfSymbol("runtime.morestack.abi0")) {
    return Unsupported(
        "it was built by a Go that passes arguments on the stack; use 1.18 or later");
  }
  return true;
}

Status AnswerOne(Binary& binary, const CodeView& code, const FunctionInfo& function,
                 bool with_exits, WireWriter& reply) {
  ASSIGN_OR_RETURN(const bool on_goroutine, RunsOnGoroutine(binary, function));
  ASSIGN_OR_RETURN(const ProbePoints found, FindProbePoints(code, function, with_exits));
  reply.Text("").Number(on_goroutine).Number(binary.IsGoAssembly(function));
  reply.Number(found.hands_over).Number(found.ends_at_jump);
  reply.Number(found.points.size());
  for (const ProbePoint& point : found.points) {
    reply.Number(binary.elf().layout().OffsetOf(point.address).value_or(0));
    reply.Number(point.role).Number(point.taken_when).Number(point.emulated);
  }
  return OkStatus();
}

Status AnswerProbePoints(Binary& binary, WireReader& request, WireWriter& reply) {
  const CodeView code{
      .machine = binary.elf().machine(),
      .bytes_at = [&](uint64_t address,
                      uint64_t size) { return binary.elf().BytesAt(address, size); },
      .function_at = [&](uint64_t address) { return binary.FunctionAt(address); },
      .address_of = [&](std::string_view symbol) { return binary.AddressOfSymbol(symbol); }};
  const bool with_exits = request.Number(1);
  for (size_t left = request.Count(); left > 0; --left) {
    FunctionInfo function;
    function.raw_name = request.Text();
    function.address = request.Number();
    function.size = request.Number();
    function.is_resolver = request.Number(1);
    const Status status = AnswerOne(binary, code, function, with_exits, reply);
    if (!status.ok()) reply.Text(MessageOf(status));
  }
  return request.Finish();
}

const Registered<HelperHandler> kProbePoints({.name = "probe_points", .handle = AnswerProbePoints});

}  // namespace
}  // namespace tracerd::inline stacks
