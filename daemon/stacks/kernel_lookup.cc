#include "daemon/stacks/kernel_lookup.h"

#include <bpf/bpf.h>

#include "bpf/kernel_lookup.h"
#include "bpf/kernel_lookup.skel.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "lib/base/text.h"

namespace tracerd::inline stacks {
namespace {

// What the program returned, or 0 if it did not run.
uint32_t Run(const bpf_program* program) {
  bpf_test_run_opts options;
  ClearBpfOptions(options);
  return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0 ? options.retval : 0;
}

}  // namespace

std::optional<KernelSymbol> ParsePrintedSymbol(std::string_view text, uint64_t address) {
  const size_t plus = text.find('+');
  const size_t slash = text.find('/', plus);
  if (slash == std::string_view::npos) return std::nullopt;
  const size_t end = std::min(text.find(" [", slash), text.size());
  const auto offset = ParseInteger<uint64_t>(text.substr(plus + 1, slash - plus - 1), 16);
  const auto size = ParseInteger<uint64_t>(text.substr(slash + 1, end - slash - 1), 16);
  if (!offset || !size || *offset >= *size || *offset > address) return std::nullopt;
  const std::string_view module = text.substr(std::min(end + 2, text.size()));
  return KernelSymbol{.address = address - *offset,
                      .size = *size,
                      .name = text.substr(0, plus),
                      .module = module.substr(0, module.find(']'))};
}

bool IsKernelLookupName(std::string_view name) {
  return name == "tracerd_bounds" || name == "tracerd_symbol";
}

StatusOr<std::unique_ptr<KernelLookup>> KernelLookup::Create() {
  RouteLibbpfLog();
  kernel_lookup_bpf* programs = kernel_lookup_bpf__open_and_load();
  if (programs == nullptr) return ErrnoError(errno, "cannot load the programs that find symbols");
  std::unique_ptr<KernelLookup> lookup(new KernelLookup(programs));
  Run(programs->progs.tracerd_bounds);
  const KernelText text = lookup->text();
  if (text.start == 0 || text.end == 0) return Unsupported("the kernel hides its addresses");
  return lookup;
}

KernelLookup::~KernelLookup() { kernel_lookup_bpf__destroy(programs_); }

KernelText KernelLookup::text() const {
  return {programs_->bss->bounds.text_start, programs_->bss->bounds.text_end};
}

std::optional<KernelSymbol> KernelLookup::AskKernel(uint64_t address) {
  auto& shared = *programs_->bss;
  shared.address = address;
  if (Run(programs_->progs.tracerd_symbol) == 0) return std::nullopt;
  std::optional<KernelSymbol> symbol = ParsePrintedSymbol(shared.text, address);
  // The kernel prints no owner for generated BPF code, though /proc/kallsyms lists one.
  const KernelText image{text().start, std::max<uint64_t>(text().end, shared.bounds.image_end)};
  if (symbol && symbol->module.empty() && !image.Holds(address) &&
      symbol->name.starts_with("bpf_")) {
    symbol->module = "bpf";
  }
  return symbol;
}

std::optional<KernelSymbol> KernelLookup::Find(uint64_t address) {
  auto at = known_.upper_bound(address);
  if (at != known_.begin()) --at;
  if (at == known_.end() || address - at->first >= at->second.size) {
    const std::optional<KernelSymbol> symbol = AskKernel(address);
    if (!symbol) return std::nullopt;
    Known known{symbol->size, std::string(symbol->name), std::string(symbol->module)};
    at = known_.insert_or_assign(symbol->address, std::move(known)).first;
  }
  return KernelSymbol{at->first, at->second.size, at->second.name, at->second.module};
}

void KernelLookup::ForgetLoadedCode() {
  std::erase_if(known_, [fixed = text()](const auto& entry) { return !fixed.Holds(entry.first); });
}

}  // namespace tracerd::inline stacks
