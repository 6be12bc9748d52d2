// Turns the ids, addresses and offsets of attachments into names. Between listings it caches the
// names, and frees the large symbol tables.
#pragma once

#include <memory>

#include "daemon/policy/caller.h"
#include "daemon/sources/attachments/links.h"
#include "daemon/stacks/kernel_symbols.h"
#include "daemon/stacks/symbolizer.h"

struct btf;

namespace tracerd::sources::attachments {

class AttachmentNamer {
 public:
  // Without `user_functions` no file is opened, and no helper process is started.
  AttachmentNamer(const Caller& caller, bool user_functions)
      : caller_(caller), user_functions_(user_functions) {}

  // Fills in the names of the link's attachment, whose holders must already be set. For an
  // attachment without a link, pass a Link with only `attachment` set.
  void Name(Link& link, const LoadedPrograms& programs);
  // Call it at the end of each listing.
  void Rest();

 private:
  struct Names {
    std::string target;
    std::vector<std::string> functions;
  };
  using Key = std::tuple<uint32_t, uint32_t, AttachPoint>;
  using Btf = std::shared_ptr<btf>;

  Names Look(const Link& link, const LoadedPrograms& programs);
  std::string TracedFunction(const Link& link, const LoadedPrograms& programs);
  std::string KernelFunction(uint64_t address);
  std::vector<std::string> UserFunctions(const Link& link);

  const Caller& caller_;
  const bool user_functions_;
  std::map<Key, Names> earlier_;
  std::map<Key, Names> current_;

  Btf kernel_types_;
  std::shared_ptr<const KernelSymbols> kernel_symbols_;
  std::optional<Symbolizer> symbolizer_;
  std::optional<std::map<uint64_t, std::string>> cgroups_;
};

}  // namespace tracerd::sources::attachments
