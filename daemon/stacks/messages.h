// The messages between the daemon and the symbol helper. Each Read checks every bound that the
// daemon relies on, since a malicious file may have compromised the helper.
//
// A request holds its name, a file's key, the keys of files to close, and a body. A reply holds a
// status code, then a body or an error message.
#pragma once

#include <optional>
#include <string_view>

#include "daemon/stacks/wire.h"
#include "lib/binary/code_site.h"
#include "lib/binary/debug_files.h"
#include "lib/binary/elf_layout.h"
#include "lib/binary/names.h"
#include "lib/binary/unwind_rule.h"
#include "lib/runtimes/decoder.h"

namespace tracerd::inline stacks {

// Both requests carry an fd, and are answered with FileFacts.
inline constexpr std::string_view kOpenRequest = "open";
inline constexpr std::string_view kAttachDebugRequest = "attach_debug";
// Carries a JIT map's fd and a list of addresses. The reply is the same as for kSitesRequest.
inline constexpr std::string_view kJitSitesRequest = "jit_sites";
// Carries a list of file offsets. The reply is a WriteSite for each, without source lines.
inline constexpr std::string_view kSitesRequest = "sites";
// The same, but each name holds only the offset into its function, if unwind tables tell that.
inline constexpr std::string_view kRulesRequest = "rules";
inline constexpr uint32_t kUnknownFunctionOffset = UINT32_MAX;
// Carries a flag for source lines and inlined calls, and a list of file offsets. The reply has a
// Text with the AddressName of the first, and of as many more as take a few milliseconds.
inline constexpr std::string_view kLinesRequest = "lines";
inline constexpr std::string_view kFindFunctionsRequest = "find_functions";
inline constexpr std::string_view kFunctionAtRequest = "function_at";
inline constexpr std::string_view kUsdtRequest = "usdt";
// Carries a flag for whether to search .symtab too, and a list of symbols. The reply says for each
// whether the file defines it.
inline constexpr std::string_view kDefinesRequest = "defines";
// Carries the fd of a runtime's ELF file, the runtime's name, and where the file is mapped: an
// address and its offset in the file.
inline constexpr std::string_view kOpenRuntimeRequest = "open_runtime";
// Carries the fd of the process's memory, and a list of questions. The reply has an answer to each,
// and the runtime's version.
inline constexpr std::string_view kRuntimeRequest = "runtime";
// Does nothing itself. Sent to make the helper open a file.
inline constexpr std::string_view kPingRequest = "ping";

// The reply when the helper does not have that file open.
inline constexpr absl::StatusCode kFileNotOpen = absl::StatusCode::kAborted;

struct FileFacts {
  uint16_t machine = 0;
  bool is_go = false;
  std::string build_id;
  ElfLayout layout;
  std::optional<DebugReference> wanted;
  bool has_dwarf = false;
  bool has_slow_names = false;
};

void Write(WireWriter& out, const FileFacts& facts);
void Read(WireReader& in, FileFacts& facts);
void Write(WireWriter& out, const UnwindRule& rule);
void Read(WireReader& in, UnwindRule& rule);
void Write(WireWriter& out, const SiteTraits& traits);
void Read(WireReader& in, SiteTraits& traits);
// Writes the unwind rule and the name as Text fields, then the traits, then, if the rule is
// inferred, the rule to use when this frame is a caller.
void WriteSite(WireWriter& out, const CodeSite& site, const AddressName& name);
// Long names and inline chains are cut to what Read accepts.
void Write(WireWriter& out, const AddressName& name);
void Write(WireWriter& out, const FunctionInfo& function);
void Read(WireReader& in, FunctionInfo& function);
void Write(WireWriter& out, const FunctionMatches& matches);
void Read(WireReader& in, FunctionMatches& matches);
void Write(WireWriter& out, const std::vector<UsdtProbe>& probes);
void Read(WireReader& in, std::vector<UsdtProbe>& probes);
// Long names and lists are cut to what Read accepts.
void Write(WireWriter& out, const RuntimeAnswer& answer);
void Read(WireReader& in, RuntimeAnswer& answer);

// Reads a serialised AddressName without copying it.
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
