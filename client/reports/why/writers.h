// A diagnosis as text and as JSON lines. `host` is empty unless hosts are kept apart.
#pragma once

#include <optional>
#include <string_view>

#include "lib/analysis/waits/diagnosis.h"
#include "lib/base/output.h"
#include "lib/formats/format.h"

namespace tracerd::inline reports::inline why {

void WriteDiagnosisText(const WaitFold& fold, const Diagnosis& diagnosis, Output& out);
void WriteDiagnosisJson(const WaitFold& fold, const Diagnosis& diagnosis, std::string_view host,
                        Output& out);
// Each thread's time by state, as text, JSON or CSV: of all threads, or those of one group.
void WriteThreadTimes(const WaitFold& fold, Format format, Output& out,
                      std::optional<GroupId> group = std::nullopt);

}  // namespace tracerd::inline reports::inline why
