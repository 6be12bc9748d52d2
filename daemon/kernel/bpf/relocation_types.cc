#include "daemon/kernel/bpf/relocation_types.h"

#include <absl/synchronization/mutex.h>
#include <sys/mman.h>

#include <memory>

#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/named_types.h"
#include "lib/base/text.h"

namespace tracerd::inline bpf {
namespace {

using Types = std::unique_ptr<btf, decltype(&btf__free)>;

// Copies types, with all that they hold by value. A pointer becomes a pointer to void.
class Extract {
 public:
  explicit Extract(const btf* kernel) : kernel_(kernel) {}

  uint32_t Add(uint32_t id) {
    if (id == 0) return 0;
    if (const auto known = copies_.find(id); known != copies_.end()) return known->second;
    const btf_type* type = btf__type_by_id(kernel_, id);
    const int copy = types_ == nullptr ? -1 : btf__add_type(types_.get(), kernel_, type);
    failed_ |= copy < 0;
    if (failed_) return 0;
    copies_[id] = copy;
    // Each Add may move the copies, so it comes before the look-up of the one to change.
    const auto changed = [&] { return const_cast<btf_type*>(btf__type_by_id(types_.get(), copy)); };
    for (uint32_t i = 0; btf_is_composite(type) && i < btf_vlen(type); ++i) {
      const uint32_t member = Add(btf_members(type)[i].type);
      btf_members(changed())[i].type = member;
    }
    if (btf_is_array(type)) {
      const uint32_t element = Add(btf_array(type)->type), index = Add(btf_array(type)->index_type);
      *btf_array(changed()) = {element, index, btf_array(type)->nelems};
    } else if (btf_is_ptr(type) || btf_is_typedef(type) || btf_is_mod(type)) {
      const uint32_t target = btf_is_ptr(type) ? 0 : Add(type->type);
      changed()->type = target;
    }
    return copy;
  }

  StatusOr<std::string> Bytes() const {
    uint32_t size = 0;
    const void* data = failed_ || types_ == nullptr ? nullptr : btf__raw_data(types_.get(), &size);
    if (data == nullptr) return Failed("cannot copy types from the kernel's BTF");
    return std::string(static_cast<const char*>(data), size);
  }

 private:
  const btf* const kernel_;
  const Types types_{btf__new_empty(), btf__free};
  absl::flat_hash_map<uint32_t, uint32_t> copies_;
  bool failed_ = false;
};

StatusOr<std::string> ExtractTypesOf(const btf* object) {
  const std::shared_ptr<const NamedTypes> kernel = ReadNamedTypes();
  if (kernel == nullptr)
    return Unsupported("this kernel has no BTF: it needs CONFIG_DEBUG_INFO_BTF");
  StringMap<bool> names;
  for (uint32_t id = 1; id < btf__type_cnt(object); ++id) {
    names.emplace(MatchedName(object, id), true);
  }
  names.erase("");
  Extract extract(kernel->all.get());
  for (const auto& [name, id] : kernel->names) {
    if (names.contains(name)) extract.Add(id);
  }
  return extract.Bytes();
}

}  // namespace

RelocationTypes::RelocationTypes()
    : file_(memfd_create("kernel types", MFD_CLOEXEC)),
      path_(fmt::format("/proc/self/fd/{}", file_.get())) {
  ClearBpfOptions(options_);
  options_.btf_custom_path = path_.c_str();
}

Status RelocationTypes::Prepare(const bpf_object* object) const {
  ABSL_CONST_INIT static absl::Mutex mutex(absl::kConstInit);
  static auto& by_object = *new StringMap<std::string>;
  const absl::MutexLock lock(&mutex);
  std::string& bytes = by_object[bpf_object__name(object)];
  if (bytes.empty()) {
    ASSIGN_OR_RETURN(bytes, ExtractTypesOf(bpf_object__btf(object)));
  }
  return WithContext(WriteAll(file_.get(), bytes), "the kernel's types");
}

}  // namespace tracerd::inline bpf
