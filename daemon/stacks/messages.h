// What the daemon and the helper say to each other. Each Read checks every bound that the daemon
// relies on, since a file that the helper has parsed may have taken it over.
//
// A request is its name, a file's key, keys that may be forgotten, and a body. A reply is a status
// code, and then a body or a message.
#pragma once

#include <optional>
#include <string_view>

#include "daemon/stacks/wire.h"
#include "lib/binary/code_site.h"
#include "lib/binary/debug_files.h"
#include "lib/binary/elf_layout.h"
#include "lib/binary/names.h"
#include "lib/binary/unwind_rule.h"

namespace tracerd::inline stacks {

// With an fd. Both reply with FileFacts.
inline constexpr std::string_view kOpenRequest = "open";
inline constexpr std::string_view kAttachDebugRequest = "attach_debug";
// With an fd, and addresses; replies as kSitesRequest does.
inline constexpr std::string_view kJitSitesRequest = "jit_sites";
// Whether lines are wanted, and file offsets; replies with a site for each, as WriteSite has it.
inline constexpr std::string_view kSitesRequest = "sites";
inline constexpr std::string_view kFindFunctionsRequest = "find_functions";
inline constexpr std::string_view kFunctionAtRequest = "function_at";
inline constexpr std::string_view kUsdtRequest = "usdt";
// Does nothing, but has the file opened.
inline constexpr std::string_view kPingRequest = "ping";

// The reply when the helper does not have that file open.
inline constexpr absl::StatusCode kFileNotOpen = absl::StatusCode::kAborted;

struct FileFacts {
  uint16_t machine = 0;
  bool is_go = false;
  std::string build_id;
  ElfLayout layout;
  std::optional<DebugReference> wanted;
};

void Write(WireWriter& out, const FileFacts& facts);
void Read(WireReader& in, FileFacts& facts);
void Write(WireWriter& out, const UnwindRule& rule);
void Read(WireReader& in, UnwindRule& rule);
void Read(WireReader& in, SiteTraits& traits);
// A rule and a name, as texts; the traits; and if the rule is inferred, the one for a caller.
void WriteSite(WireWriter& out, const CodeSite& site, const AddressName& name);
// Long names and inline chains are cut to what Read accepts.
void Write(WireWriter& out, const AddressName& name);
void Write(WireWriter& out, const FunctionInfo& function);
void Read(WireReader& in, FunctionInfo& function);
void Write(WireWriter& out, const FunctionMatches& matches);
void Read(WireReader& in, FunctionMatches& matches);
void Write(WireWriter& out, const std::vector<UsdtProbe>& probes);
void Read(WireReader& in, std::vector<UsdtProbe>& probes);

// Reads an AddressName where it lies.
class NameReader {
 public:
  struct Location {
    std::string_view function;
    std::string_view raw_name;
    std::string_view file;
    uint32_t line;
  };

  explicit NameReader(std::string_view bytes);

  uint32_t function_offset() const { return function_offset_; }
  // Innermost first.
  std::optional<Location> Next();
  Status Finish() const { return in_.Finish(); }

 private:
  WireReader in_;
  uint32_t function_offset_;
  size_t locations_left_;
};

}  // namespace tracerd::inline stacks
