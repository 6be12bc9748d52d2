// The types of planned kernel functions, from BTF.
#pragma once

#include "daemon/kernel/bpf/kernel_btf.h"
#include "daemon/kernel/probes/plan.h"

namespace tracerd::sources::latency {

// Nothing for a clone such as f.isra.0, or for a name that several functions share.
std::optional<KernelSignature> SignatureOf(KernelBtf& btf, const PlannedFunction& function);

// Sets the parameters and the result of each function that the kernel describes.
void AddKernelSignatures(CallPlan& plan);

}  // namespace tracerd::sources::latency
