#include "lib/tracefmt/c_types.h"

#include <algorithm>

#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

struct Typedefs {
  IntegerType type;
  std::string_view names;
};

constexpr Typedefs kTypedefs[] = {
    {{1, false}, "u8 uint8_t u_char bool _Bool blk_status_t"},
    {{1, true}, "s8 int8_t"},
    {{2, false}, "u16 uint16_t le16 be16 ushort umode_t sa_family_t old_uid_t old_gid_t"},
    {{2, true}, "s16 int16_t"},
    {{4, false},
     "u32 uint32_t le32 be32 uint gfp_t dev_t uid_t gid_t qid_t mode_t fmode_t blk_opf_t "
     "isolate_mode_t vm_fault_t slab_flags_t poll_t ext4_lblk_t ext4_group_t tid_t req_flags_t"},
    {{4, true}, "s32 int32_t pid_t clockid_t timer_t key_t key_serial_t mqd_t rwf_t"},
    {{8, false},
     "u64 uint64_t le64 be64 ulong size_t uintptr_t sector_t ino_t pgoff_t phys_addr_t dma_addr_t "
     "resource_size_t vm_flags_t aio_context_t ext4_fsblk_t pteval_t pmdval_t pudval_t p4dval_t "
     "pgdval_t gfn_t gpa_t gva_t"},
    {{8, true}, "s64 int64_t ssize_t off_t loff_t ktime_t time64_t ptrdiff_t intptr_t"},
};

std::optional<IntegerType> FindTypedef(std::string_view name) {
  if (name.starts_with("__kernel_")) name.remove_prefix(9);
  if (name.starts_with("__")) name.remove_prefix(2);
  for (const Typedefs& typedefs : kTypedefs) {
    const std::vector<std::string_view> names = Words(typedefs.names);
    if (std::ranges::find(names, name) != names.end()) return typedefs.type;
  }
  return std::nullopt;
}

}  // namespace

std::optional<IntegerType> FindIntegerType(std::string_view name) {
  if (name.find_first_of("*[") != std::string_view::npos) return std::nullopt;
  std::vector<std::string_view> words = Words(name);
  std::erase_if(words, [](std::string_view word) { return word == "const" || word == "volatile"; });
  if (words.empty()) return std::nullopt;
  if (words[0] == "enum") return IntegerType{4, true};

  IntegerType type{4, true};
  for (const std::string_view word : words) {
    if (word == "unsigned") {
      type.is_signed = false;
    } else if (word == "char") {
      type.bytes = 1;
    } else if (word == "short") {
      type.bytes = 2;
    } else if (word == "long") {
      type.bytes = 8;
    } else if (word != "int" && word != "signed") {
      return words.size() == 1 ? FindTypedef(word) : std::nullopt;
    }
  }
  return type;
}

}  // namespace tracerd::inline tracefmt
