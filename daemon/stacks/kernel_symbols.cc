#include "daemon/stacks/kernel_symbols.h"

#include <absl/synchronization/mutex.h>
#include <bpf/bpf.h>

#include "lib/base/fd.h"
#include "lib/base/text.h"

namespace tracerd::inline stacks {

size_t LoadedCodeState() {
  const std::string modules = ReadFile("/proc/modules").value_or("");
  std::string state;
  for (const std::string_view line : Lines(modules)) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() >= 6) state.append(words[0]).append(words[5]);
  }
  for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) state += fmt::format(" {}", id);
  return StringHash()(state);
}

StatusOr<std::shared_ptr<const KernelSymbols>> SharedKernelSymbols() {
  ABSL_CONST_INIT static absl::Mutex mutex(absl::kConstInit);
  static auto& shared = *new std::weak_ptr<const KernelSymbols>;
  static size_t shared_state = 0;
  const absl::MutexLock lock(&mutex);
  const size_t state = LoadedCodeState();
  if (auto table = shared.lock(); table && state == shared_state) return table;

  ASSIGN_OR_RETURN(KernelSymbols symbols,
                   KernelSymbols::Read("/proc/kallsyms", ReadFile("/proc/modules").value_or("")));
  auto table = std::make_shared<const KernelSymbols>(std::move(symbols));
  shared = table;
  shared_state = state;
  return table;
}

}  // namespace tracerd::inline stacks
