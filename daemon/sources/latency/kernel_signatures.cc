#include "daemon/sources/latency/kernel_signatures.h"

namespace tracerd::sources::latency {

std::optional<KernelSignature> SignatureOf(KernelBtf& btf, const PlannedFunction& function) {
  if (function.ambiguous || function.name.find('.') != std::string::npos) return std::nullopt;
  return btf.FindFunction(function.name, function.module);
}

void AddKernelSignatures(CallPlan& plan) {
  const StatusOr<std::unique_ptr<KernelBtf>> btf = KernelBtf::Load();
  if (!btf.ok()) return;
  for (PlannedFunction& function : plan.functions) {
    const std::optional<KernelSignature> signature = SignatureOf(**btf, function);
    if (!signature) continue;
    function.result = {"", signature->result.size, signature->result.is_signed};
    for (const auto& [name, type] : signature->parameters) {
      function.parameters.push_back({name, type.size, type.is_signed});
    }
  }
}

}  // namespace tracerd::sources::latency
