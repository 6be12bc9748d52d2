#include "daemon/kernel/bpf/named_types.h"

namespace tracerd::inline bpf {
namespace {

thread_local NamedTypesKept* kept_here = nullptr;

}  // namespace

std::string_view MatchedName(const btf* types, uint32_t id) {
  const btf_type* type = btf__type_by_id(types, id);
  if (!btf_is_composite(type) && !btf_is_any_enum(type) && !btf_is_typedef(type)) return "";
  const std::string_view name = btf__name_by_offset(types, type->name_off);
  return name.substr(0, name.find("___"));
}

std::shared_ptr<const NamedTypes> ReadNamedTypes() {
  if (kept_here != nullptr && kept_here->types_ != nullptr) return kept_here->types_;
  auto types = std::make_shared<NamedTypes>();
  types->all.reset(btf__load_vmlinux_btf());
  if (types->all == nullptr) return nullptr;
  for (uint32_t id = 1, count = btf__type_cnt(types->all.get()); id < count; ++id) {
    const std::string_view name = MatchedName(types->all.get(), id);
    if (!name.empty()) types->names.emplace_back(name, id);
  }
  if (kept_here != nullptr) kept_here->types_ = types;
  return types;
}

NamedTypesKept::NamedTypesKept() : outer_(std::exchange(kept_here, this)) {}

NamedTypesKept::~NamedTypesKept() { kept_here = outer_; }

}  // namespace tracerd::inline bpf
