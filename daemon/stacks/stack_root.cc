#include "daemon/stacks/stack_root.h"

namespace tracerd::inline stacks {
namespace {

// A generated function may be called main too.
bool IsOfFile(CodeAddress code) {
  return code.file != nullptr && code.file->record().kind != v1::Module::JIT;
}

bool NamesShowRoot(const StackSample& sample, size_t first, SiteSource& sites) {
  return std::ranges::any_of(std::span(sample.frames).subspan(first), [&sites](CodeAddress code) {
    const Site* site = IsOfFile(code) ? sites.GetNamed(code) : nullptr;
    return site != nullptr && site->near_root;
  });
}

}  // namespace

bool PassesRoot(StackSample& sample, size_t first, SiteSource& sites) {
  const auto awaits_name = [&sites](CodeAddress code) {
    const Site* site = IsOfFile(code) ? sites.Get(code) : nullptr;
    return site != nullptr && site->awaits_name;
  };
  // A runtime needs the answer now, to place its own frames among these.
  if (sample.runtime != nullptr ||
      std::ranges::none_of(std::span(sample.frames).subspan(first), awaits_name)) {
    return NamesShowRoot(sample, first, sites);
  }
  sample.first_unjudged_frame = first;
  return false;
}

void SettleEnd(StackSample& sample, SiteSource& sites) {
  const std::optional<size_t> first = std::exchange(sample.first_unjudged_frame, std::nullopt);
  if (first && NamesShowRoot(sample, *first, sites)) sample.end = v1::Stack::COMPLETE;
}

}  // namespace tracerd::inline stacks
