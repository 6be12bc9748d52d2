#include "daemon/kernel/syscalls/syscall_record.h"

#include <linux/magic.h>

#include <cstring>

#include "daemon/kernel/syscalls/saved_registers.h"
#include "lib/base/text.h"
#include "lib/tracefmt/event_format.h"

namespace tracerd::inline kernel_syscalls {
namespace {

constexpr uint32_t kPidFsMagic = 0x50494446;

std::string_view BeforeNul(std::string_view bytes) { return bytes.substr(0, bytes.find('\0')); }

// As the file system's d_dname has it.
void AppendPathless(std::string& text, const syscall_file& file, std::string_view name) {
  const auto out = std::back_inserter(text);
  switch (file.file_system) {
    case PIPEFS_MAGIC:
      fmt::format_to(out, "pipe:[{}]", file.inode);
      break;
    case SOCKFS_MAGIC:
      fmt::format_to(out, "socket:[{}]", file.inode);
      break;
    case NSFS_MAGIC:
      fmt::format_to(out, "namespace:[{}]", file.inode);
      break;
    case ANON_INODE_FS_MAGIC:
      text.append("anon_inode:").append(name);
      break;
    case kPidFsMagic:
      text += "anon_inode:[pidfd]";
      break;
    default:
      text.append("/").append(name).append(" (deleted)");
  }
}

}  // namespace

SyscallRecord& RecordParser::Begin(const syscall_entry& entry) {
  used_texts_ = 0;
  record_.captured.clear();
  record_.kind = SyscallRecord::kBlocked;
  record_.call = &AllSyscalls()[std::min<size_t>(entry.slot, SYSCALL_SLOTS - 1)];
  record_.number = entry.number;
  record_.sample = {.pid = static_cast<pid_t>(entry.pid), .tid = static_cast<pid_t>(entry.tid)};
  record_.register_mask = 0;
  record_.entry_ns = entry.time_ns;
  record_.result = 0;
  std::ranges::copy(entry.arguments, record_.arguments.begin());
  return record_;
}

SyscallRecord& RecordParser::Parse(std::string_view bytes) {
  const auto& header = *reinterpret_cast<const syscall_record*>(bytes.data());
  Begin(header.entry);
  record_.kind = header.tag.kind == RECORD_ENTRY  ? SyscallRecord::kEntry
                 : header.tag.kind == RECORD_EXIT ? SyscallRecord::kExit
                                                  : SyscallRecord::kDetached;
  record_.sample.time_ns = header.time_ns;
  record_.sample.cpu = header.cpu;
  record_.comm = BeforeNul({header.comm, sizeof(header.comm)});
  record_.result = header.result;
  AddItems(bytes.substr(sizeof(header)), /*preferred=*/false);
  return record_;
}

void RecordParser::AddItems(std::string_view items, bool preferred) {
  while (items.size() >= sizeof(syscall_item)) {
    const auto item = LoadUnaligned<syscall_item>(items.data());
    const std::string_view bytes = items.substr(sizeof(item), item.bytes);
    items.remove_prefix(std::min(items.size(), sizeof(item) + (item.bytes + size_t{7}) / 8 * 8));
    if (item.kind > CAPTURE_STACK || item.state > ITEM_AFTER_EXEC) continue;
    Captured piece{static_cast<syscall_capture_kind>(item.kind), item.argument,
                   static_cast<syscall_item_state>(item.state), bytes};
    if (piece.state == ITEM_UNREADABLE) continue;
    if (piece.kind == CAPTURE_REGISTERS) {
      SetRegisters(piece.bytes);
    } else if (piece.kind == CAPTURE_CHAIN) {
      record_.sample.user_chain = {reinterpret_cast<const uint64_t*>(piece.bytes.data()),
                                   piece.bytes.size() / 8};
    } else if (piece.kind == CAPTURE_STACK) {
      record_.sample.user_stack = piece.bytes;
    } else if (piece.kind != CAPTURE_FILE || piece.bytes.size() >= sizeof(syscall_file)) {
      if (piece.kind == CAPTURE_FILE) piece.bytes = PathOfFile(piece);
      if (piece.kind == CAPTURE_STRING) piece.bytes = BeforeNul(piece.bytes);
      if (piece.state == ITEM_AFTER_EXEC) {
        piece.state = piece.bytes.size() == SYSCALL_MAX_CAPTURE_BYTES ? ITEM_CUT : ITEM_WHOLE;
        piece.bytes = GivenArguments(piece.bytes);
      }
      Add(piece, preferred);
    }
  }
}

void RecordParser::AddCopy(Captured piece) {
  piece.bytes = NewText().assign(piece.bytes);
  Add(piece, /*preferred=*/false);
}

void RecordParser::Add(Captured piece, bool preferred) {
  const Captured* known = record_.Find(piece.kind, piece.place);
  if (known == nullptr) return record_.captured.push_back(piece);
  if (preferred) record_.captured[known - record_.captured.data()] = piece;
}

std::string& RecordParser::NewText() {
  std::string& text = texts_[used_texts_++ % texts_.size()];
  text.clear();
  return text;
}

std::string_view RecordParser::PathOfFile(const Captured& piece) {
  const auto file = LoadUnaligned<syscall_file>(piece.bytes.data());
  std::string_view rest = piece.bytes.substr(sizeof(file));
  std::string& path = NewText();
  if (file.is_pathless) {
    AppendPathless(path, file, BeforeNul(rest));
    return path;
  }
  names_.clear();
  for (; !rest.empty(); rest.remove_prefix(std::min(rest.size(), names_.back().size() + 1))) {
    names_.push_back(BeforeNul(rest));
  }
  if (piece.is_cut()) path = "...";
  for (size_t i = names_.size(); i-- > 0;) path.append(1, '/').append(names_[i]);
  if (path.empty()) path = "/";
  if (file.is_deleted) path += " (deleted)";
  return path;
}

// A script's arguments come after its interpreter's path, and perhaps one argument of that.
std::string_view RecordParser::GivenArguments(std::string_view after_exec) const {
  const auto path = std::ranges::find(record_.captured, CAPTURE_STRING, &Captured::kind);
  if (path == record_.captured.end() || !after_exec.starts_with('/')) return after_exec;
  std::string_view rest = after_exec;
  for (int skipped = 0; skipped <= 2 && !rest.empty(); ++skipped) {
    const std::string_view word = BeforeNul(rest);
    if (word == path->bytes) return rest;
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
  }
  return after_exec;
}

void RecordParser::SetRegisters(std::string_view bytes) {
  const std::span saved(reinterpret_cast<const uint64_t*>(bytes.data()), bytes.size() / 8);
  SetSavedRegisters(saved, record_.call->is_32_bit, registers_, record_.sample);
}

}  // namespace tracerd::inline kernel_syscalls
