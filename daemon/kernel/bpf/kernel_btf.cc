#include "daemon/kernel/bpf/kernel_btf.h"

#include <bpf/btf.h>

#include <span>

#include "lib/base/fd.h"

namespace tracerd::inline bpf {
namespace {

constexpr char kBtfFolder[] = "/sys/kernel/btf/";

uint32_t SkipQualifiers(const btf* table, uint32_t id) {
  for (const btf_type* type = btf__type_by_id(table, id); btf_is_mod(type) || btf_is_typedef(type);
       type = btf__type_by_id(table, id)) {
    id = type->type;
  }
  return id;
}

bool IsChar(const btf* table, uint32_t id) {
  const btf_type* type = btf__type_by_id(table, SkipQualifiers(table, id));
  return btf_is_int(type) && std::string_view(btf__name_by_offset(table, type->name_off)) == "char";
}

KernelType Describe(const btf* table, uint32_t id) {
  id = SkipQualifiers(table, id);
  KernelType result{.table = table, .id = id};
  if (id == 0) return result;
  const btf_type* type = btf__type_by_id(table, id);
  result.size = static_cast<uint32_t>(std::max<int64_t>(btf__resolve_size(table, id), 0));
  result.kind = KernelType::kOther;
  if (btf_is_int(type) || btf_is_any_enum(type)) {
    result.kind = KernelType::kInteger;
    result.is_signed = btf_is_int(type) ? btf_int_encoding(type) & BTF_INT_SIGNED : btf_kflag(type);
  } else if (btf_is_ptr(type)) {
    result.kind = KernelType::kPointer;
    result.is_text = IsChar(table, type->type);
  } else if (btf_is_array(type)) {
    result.kind = KernelType::kArray;
    result.is_text = IsChar(table, btf_array(type)->type);
  } else if (btf_is_composite(type)) {
    result.kind = KernelType::kStruct;
  }
  return result;
}

struct NamedMember {
  std::string name;
  KernelMember member;
  bool is_bit_field;
};

// Lists a type's members, including those of anonymous structs and unions inside it.
void ListMembers(const btf* table, uint32_t id, uint32_t offset,
                 std::vector<NamedMember>& members) {
  const btf_type* type = btf__type_by_id(table, id);
  if (!btf_is_composite(type)) return;
  for (uint32_t i = 0; i < btf_vlen(type); ++i) {
    const btf_member& member = btf_members(type)[i];
    const KernelMember found{offset + btf_member_bit_offset(type, i) / 8,
                             Describe(table, member.type)};
    if (member.name_off == 0) {
      ListMembers(table, found.type.id, found.offset, members);
    } else {
      members.push_back({btf__name_by_offset(table, member.name_off), found,
                         btf_member_bitfield_size(type, i) != 0});
    }
  }
}

}  // namespace

void KernelBtf::Free::operator()(btf* table) const { btf__free(table); }

StatusOr<std::unique_ptr<KernelBtf>> KernelBtf::Load() {
  const StatusOr<std::string> bytes = ReadFile(std::string(kBtfFolder) + "vmlinux");
  if (!bytes.ok()) return Unsupported("this kernel has no BTF: it needs CONFIG_DEBUG_INFO_BTF");
  Table table(btf__new(bytes->data(), bytes->size()));
  if (table == nullptr) return Unsupported("libbpf cannot read this kernel's BTF");
  return std::unique_ptr<KernelBtf>(new KernelBtf(std::move(table)));
}

std::optional<KernelSignature> KernelBtf::FindFunction(const std::string& name,
                                                       const std::string& module) {
  const btf* table = kernel_.get();
  if (!module.empty()) {
    const auto [entry, is_new] = modules_.try_emplace(module);
    if (is_new)
      entry->second.reset(btf__parse_raw_split((kBtfFolder + module).c_str(), kernel_.get()));
    table = entry->second.get();
    if (table == nullptr) return std::nullopt;
  }
  // A module's table goes on from the kernel's, which may have another function of that name.
  for (uint32_t id = module.empty() ? 1 : btf__type_cnt(kernel_.get()); id < btf__type_cnt(table);
       ++id) {
    const btf_type* function = btf__type_by_id(table, id);
    if (!btf_is_func(function) || name != btf__name_by_offset(table, function->name_off)) continue;
    const btf_type* prototype = btf__type_by_id(table, function->type);
    KernelSignature signature{.result = Describe(table, prototype->type), .btf_id = id};
    for (const btf_param& parameter : std::span(btf_params(prototype), btf_vlen(prototype))) {
      signature.argument_slots += (Describe(table, parameter.type).size + 7) / 8;
    }
    // A large result comes back through a hidden first parameter.
    if (signature.result.size > 16) return signature;
    for (const btf_param& parameter : std::span(btf_params(prototype), btf_vlen(prototype))) {
      KernelType type = Describe(table, parameter.type);
      // Such as kuid_t, which wraps one integer.
      if (type.kind == KernelType::kStruct && (type.size == 4 || type.size == 8)) {
        type.kind = KernelType::kInteger;
      }
      if (!type.fits_register()) break;
      signature.parameters.push_back({btf__name_by_offset(table, parameter.name_off), type});
    }
    return signature;
  }
  return std::nullopt;
}

KernelType KernelBtf::FindStruct(const char* name) const {
  const int id = btf__find_by_name_kind(kernel_.get(), name, BTF_KIND_STRUCT);
  return Describe(kernel_.get(), std::max(id, 0));
}

StatusOr<KernelMember> KernelBtf::FindMember(const KernelType& type, std::string_view name) {
  std::vector<NamedMember> members;
  if (type.kind == KernelType::kPointer) {
    ListMembers(type.table, SkipQualifiers(type.table, btf__type_by_id(type.table, type.id)->type),
                0, members);
  } else if (type.kind == KernelType::kStruct) {
    ListMembers(type.table, type.id, 0, members);
  }
  if (members.empty()) return Invalid("what comes before '{}' is not a known struct", name);
  std::vector<std::string> names;
  for (const NamedMember& member : members) {
    if (member.name == name && member.is_bit_field) {
      return Unsupported("'{}' is a bit-field, which probes do not read", name);
    }
    if (member.name == name) return member.member;
    names.push_back(member.name);
  }
  return NotFound("the struct has no member '{}'{}", name, DidYouMean(name, names));
}

std::optional<int64_t> KernelBtf::FindEnumerator(std::string_view name) {
  const btf* table = kernel_.get();
  const auto add = [&](uint32_t name_offset, int64_t value) {
    const auto [entry, is_new] =
        enumerators_.try_emplace(btf__name_by_offset(table, name_offset), value);
    if (!is_new && entry->second != value) entry->second.reset();
  };
  const bool indexed = !enumerators_.empty();
  for (uint32_t id = 1; !indexed && id < btf__type_cnt(table); ++id) {
    const btf_type* type = btf__type_by_id(table, id);
    if (btf_is_enum(type)) {
      for (const struct btf_enum& item : std::span(btf_enum(type), btf_vlen(type))) {
        add(item.name_off, btf_kflag(type) ? int64_t{item.val} : static_cast<uint32_t>(item.val));
      }
    } else if (btf_is_enum64(type)) {
      for (const struct btf_enum64& item : std::span(btf_enum64(type), btf_vlen(type))) {
        add(item.name_off, static_cast<int64_t>(btf_enum64_value(&item)));
      }
    }
  }
  const auto found = enumerators_.find(name);
  return found == enumerators_.end() ? std::nullopt : found->second;
}

}  // namespace tracerd::inline bpf
