// The pages of the screen, from the last reading of usage or from the samples so far.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "client/top/sheet.h"
#include "lib/analysis/profile.h"
#include "lib/analysis/usage_fold.h"

namespace tracerd::inline top {

// A row's key is its WorkloadName.
Sheet WorkloadsSheet(const UsageFold& usage);
// Of one workload, or of all.
Sheet ProcessesSheet(const UsageFold& usage, const std::optional<std::string>& workload);
// The row with the id 0 stands for all of them.
Sheet ThreadsSheet(const UsageFold& usage, uint32_t pid);

Sheet FunctionsSheet(const Profile& profile);
// `chain` is a function, then its caller, and so on. This lists who called the last of them.
Sheet CallersSheet(const Profile& profile, std::span<const FunctionId> chain);

}  // namespace tracerd::inline top
