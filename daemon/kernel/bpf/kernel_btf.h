// What the kernel's BTF says of its functions' parameters, its structs and its enums.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/base/text.h"

struct btf;

namespace tracerd::inline bpf {

// A value's type, without its typedefs and qualifiers.
struct KernelType {
  enum Kind { kVoid, kInteger, kPointer, kStruct, kArray, kOther };
  Kind kind = kVoid;
  uint32_t size = 0;
  bool is_signed = false;
  // A pointer to plain chars, or an array of them.
  bool is_text = false;
  // Where it is described, for FindMember.
  const btf* table = nullptr;
  uint32_t id = 0;

  bool fits_register() const { return (kind == kInteger || kind == kPointer) && size <= 8; }
};

struct KernelParameter {
  std::string name;
  KernelType type;
};

struct KernelSignature {
  // Parameter i is in argument register i. The list stops before the first parameter that breaks
  // this rule, such as a struct passed by value.
  std::vector<KernelParameter> parameters;
  KernelType result;
  // For fentry and fexit: the function's id, and how many 8-byte slots all its parameters take.
  uint32_t btf_id = 0;
  uint32_t argument_slots = 0;
};

struct KernelMember {
  uint32_t offset = 0;
  KernelType type;
};

// Not thread-safe. It takes some 10 ms and 6 MB, so load it only when it is needed.
class KernelBtf {
 public:
  static StatusOr<std::unique_ptr<KernelBtf>> Load();

  // `module` is empty for the kernel itself. Ask only of a function that kallsyms lists once under
  // this very name: a clone such as f.isra.0 takes other parameters than its source does.
  std::optional<KernelSignature> FindFunction(const std::string& name, const std::string& module);
  // Of kind kVoid if there is none.
  KernelType FindStruct(const char* name) const;
  // Finds a member of the struct or union that `type` is, or points to.
  static StatusOr<KernelMember> FindMember(const KernelType& type, std::string_view name);
  // Nothing if there is no such enumerator, or if several differ.
  std::optional<int64_t> FindEnumerator(std::string_view name);

 private:
  struct Free {
    void operator()(btf* table) const;
  };
  using Table = std::unique_ptr<btf, Free>;

  explicit KernelBtf(Table kernel) : kernel_(std::move(kernel)) {}

  Table kernel_;
  StringMap<Table> modules_;
  StringMap<std::optional<int64_t>> enumerators_;
};

}  // namespace tracerd::inline bpf
