#include "daemon/sources/syscalls/structures.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include <algorithm>
#include <bit>
#include <csignal>

#include "daemon/kernel/syscalls/constants.h"
#include "lib/base/quoted.h"

namespace tracerd::sources::syscalls {
namespace {

// "[a, b, ...]", with `append(element)` for each whole element.
template <typename Append>
void AppendArray(std::string& text, std::string_view bytes, size_t element_bytes, bool has_more,
                 Append append) {
  text += '[';
  for (size_t at = 0; at + element_bytes <= bytes.size(); at += element_bytes) {
    if (at != 0) text += ", ";
    append(bytes.substr(at, element_bytes));
  }
  text += has_more ? ", ...]" : "]";
}

void AppendData(std::string& text, const Captured* data, uint64_t address) {
  data != nullptr ? AppendQuoted(text, data->bytes, data->is_cut()) : AppendPointer(text, address);
}

int64_t SignedAt(std::string_view bytes, size_t offset, size_t size) {
  const uint64_t number = NumberAt(bytes, offset, size);
  return size == 4 ? static_cast<int32_t>(number) : static_cast<int64_t>(number);
}

void AppendTimeOf(std::string& text, std::string_view bytes, size_t size, std::string_view part) {
  // Where 64-bit seconds were added to a 32-bit ABI, the fraction's upper half is padding.
  Print(text, "{{tv_sec={}, {}={}}}", SignedAt(bytes, 0, size), part, SignedAt(bytes, size, 4));
}

void AppendLimitOf(std::string& text, std::string_view bytes, size_t size) {
  for (const size_t offset : {size_t{0}, size}) {
    text += offset == 0 ? "{rlim_cur=" : ", rlim_max=";
    const uint64_t limit = NumberAt(bytes, offset, size);
    if (SignedAt(bytes, offset, size) == -1) {
      text += size == 8 ? "RLIM64_INFINITY" : "RLIM_INFINITY";
    } else if (limit > 1024 && limit % 1024 == 0) {
      Print(text, "{}*1024", limit / 1024);
    } else {
      Print(text, "{}", limit);
    }
  }
  text += '}';
}

void AppendSignals(std::string& text, uint64_t signals) {
  constexpr int kMostlyFull = 42;
  if (std::popcount(signals) >= kMostlyFull) {
    text += '~';
    signals = ~signals;
  }
  text += '[';
  for (const char* separator = ""; signals != 0; signals &= signals - 1) {
    text += std::exchange(separator, " ");
    const size_t start = text.size();
    AppendSignal(text, std::countr_zero(signals) + 1);
    text.erase(start, std::string_view("SIG").size());
  }
  text += ']';
}

// A wait with WNOHANG then succeeds, and writes neither a status nor a usage.
bool FoundNoChild(const Argument& argument) {
  constexpr uint8_t kInfoPlace = 2, kOptionsPlace = 3;
  const SyscallRecord& record = argument.record;
  if (record.call->native_name == "wait4") return record.result == 0;
  if (record.call->name != "waitid") return false;
  const Captured* info = record.Find(CAPTURE_FIXED, kInfoPlace);
  // Without a siginfo, nothing tells whether it found one.
  if (info == nullptr) return (record.arguments[kOptionsPlace] & WNOHANG) != 0;
  return NumberAt(info->bytes, 0, 4) == 0;
}

std::string AddressText(int family, std::string_view bytes) {
  char text[INET6_ADDRSTRLEN] = "";
  inet_ntop(family, bytes.data(), text, sizeof(text));
  return text;
}

void AppendMessageHeader(std::string& text, std::string_view bytes, const Argument& argument,
                         const Captured* data) {
  const size_t word = argument.word_bytes();
  const Captured* name = argument.Find(CAPTURE_FIRST_BUFFER);
  text += "{msg_name=";
  if (name != nullptr && name->bytes.size() >= sizeof(sa_family_t)) {
    AppendSocketAddress(text, name->bytes, argument);
  } else {
    AppendPointer(text, NumberAt(bytes, 0, word));
  }
  Print(text, ", msg_namelen={}, msg_iov=", NumberAt(bytes, word, 4));
  if (data != nullptr) text += "[{iov_base=";
  AppendData(text, data, NumberAt(bytes, 2 * word, word));
  if (data != nullptr) text += ", ...}]";
  Print(text, ", msg_iovlen={}, msg_controllen={}, msg_flags=", NumberAt(bytes, 3 * word, word),
        NumberAt(bytes, 5 * word, word));
  ConstantsOf("message_flags").Append(text, NumberAt(bytes, 6 * word, 4));
  text += '}';
}

}  // namespace

void AppendFileMode(std::string& text, uint32_t mode) {
  static const Constants& types = ConstantsOf("file_type");
  if (mode > ACCESSPERMS) {
    types.Append(text, mode & ~ACCESSPERMS);
    text += '|';
  }
  Print(text, "{:#03o}", mode & ACCESSPERMS);
}

void AppendStat(std::string& text, std::string_view bytes, const Argument& argument) {
  // The first offsets are those of i386's struct stat64.
  const bool is_32_bit = argument.record.call->is_32_bit;
  const uint32_t mode = NumberAt(bytes, is_32_bit ? 16 : offsetof(struct stat, st_mode), 4);
  const dev_t device = NumberAt(bytes, is_32_bit ? 32 : offsetof(struct stat, st_rdev), 8);
  const int64_t size = SignedAt(bytes, is_32_bit ? 44 : offsetof(struct stat, st_size), 8);
  text += "{st_mode=";
  AppendFileMode(text, mode);
  if (S_ISCHR(mode) || S_ISBLK(mode)) {
    Print(text, ", st_rdev=makedev({:#x}, {:#x}), ...}}", major(device), minor(device));
  } else {
    Print(text, ", st_size={}, ...}}", size);
  }
}

void AppendStatx(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  text += "{stx_mode=";
  AppendFileMode(text, NumberAt(bytes, offsetof(struct statx, stx_mode), 2));
  Print(text, ", stx_size={}, ...}}", NumberAt(bytes, offsetof(struct statx, stx_size), 8));
}

void AppendOpenHow(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  text += "{flags=";
  ConstantsOf("open_flags").Append(text, NumberAt(bytes, 0, 8));
  if (const uint64_t mode = NumberAt(bytes, 8, 8)) Print(text, ", mode={:#03o}", mode);
  Print(text, ", resolve={:#x}}}", NumberAt(bytes, 16, 8));
}

void AppendFdPair(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  Print(text, "[{}, {}]", SignedAt(bytes, 0, 4), SignedAt(bytes, 4, 4));
}

void AppendInt(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  Print(text, "[{}]", SignedAt(bytes, 0, 4));
}

void AppendFileLock(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  const uint64_t type = NumberAt(bytes, offsetof(struct flock, l_type), 2);
  Print(text, "{{l_type={}, l_whence=",
        type == F_RDLCK   ? "F_RDLCK"
        : type == F_WRLCK ? "F_WRLCK"
        : type == F_UNLCK ? "F_UNLCK"
                          : std::to_string(type));
  ConstantsOf("whence").Append(text, NumberAt(bytes, offsetof(struct flock, l_whence), 2));
  Print(text, ", l_start={}, l_len={}}}", SignedAt(bytes, offsetof(struct flock, l_start), 8),
        SignedAt(bytes, offsetof(struct flock, l_len), 8));
}

void AppendFileSystem(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  Print(text, "{{f_type={:#x}, f_bsize={}, f_blocks={}, f_bfree={}, f_bavail={}, ...}}",
        NumberAt(bytes, 0, 8), NumberAt(bytes, 8, 8), NumberAt(bytes, 16, 8),
        NumberAt(bytes, 24, 8), NumberAt(bytes, 32, 8));
}

void AppendFileTimes(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  AppendArray(text, bytes, sizeof(timespec), false, [&](std::string_view time) {
    const int64_t ns = SignedAt(time, offsetof(timespec, tv_nsec), 8);
    if (ns != UTIME_NOW && ns != UTIME_OMIT) return AppendTimeOf(text, time, 8, "tv_nsec");
    text += ns == UTIME_NOW ? "UTIME_NOW" : "UTIME_OMIT";
  });
}

void AppendSystemNames(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  constexpr size_t kNameBytes = 65;
  for (const char* field : {"{sysname=", ", nodename="}) {
    const std::string_view name = bytes.substr(0, kNameBytes);
    text += field;
    AppendQuoted(text, name.substr(0, name.find('\0')));
    bytes.remove_prefix(name.size());
  }
  text += ", ...}";
}

void AppendOptionValue(std::string& text, std::string_view bytes, const Argument& argument) {
  const int option = static_cast<int>(argument.Neighbour(-2)) == SOL_SOCKET
                         ? static_cast<int>(argument.Neighbour(-1))
                         : 0;
  if (option == SO_LINGER && bytes.size() == sizeof(linger)) {
    Print(text, "{{l_onoff={}, l_linger={}}}", SignedAt(bytes, 0, 4), SignedAt(bytes, 4, 4));
  } else if ((option == SO_RCVTIMEO || option == SO_SNDTIMEO) &&
             bytes.size() == 2 * argument.word_bytes()) {
    AppendTimeval(text, bytes, argument);
  } else if (bytes.size() == sizeof(int) && option != SO_BINDTODEVICE) {
    AppendInt(text, bytes, argument);
  } else {
    AppendQuoted(text, bytes, bytes.size() == sizeof(sockaddr_storage));
  }
}

void AppendSocketAddress(std::string& text, std::string_view bytes, const Argument& argument) {
  if (bytes.size() < sizeof(sa_family_t)) return AppendPointer(text, argument.value());
  const uint32_t family = NumberAt(bytes, 0, 2);
  const uint16_t port = ntohs(NumberAt(bytes, 2, 2));
  text += "{sa_family=";
  ConstantsOf("family").Append(text, family);
  if (family == AF_UNIX && bytes.size() > 2) {
    const bool is_abstract = bytes[2] == '\0';
    const std::string_view path = bytes.substr(is_abstract ? 3 : 2);
    text += is_abstract ? ", sun_path=@" : ", sun_path=";
    AppendQuoted(text, is_abstract ? path : path.substr(0, path.find('\0')));
  } else if (family == AF_INET && bytes.size() >= 8) {
    Print(text, R"(, sin_port=htons({}), sin_addr=inet_addr("{}"))", port,
          AddressText(AF_INET, bytes.substr(4)));
  } else if (family == AF_INET6 && bytes.size() >= 24) {
    Print(text,
          R"(, sin6_port=htons({}), sin6_flowinfo=htonl({}), inet_pton(AF_INET6, "{}", &sin6_addr))"
          ", sin6_scope_id={}",
          port, ntohl(NumberAt(bytes, 4, 4)), AddressText(AF_INET6, bytes.substr(8)),
          NumberAt(bytes, 24, 4));
  } else if (family == AF_NETLINK) {
    Print(text, ", nl_pid={}, nl_groups={:#x}", NumberAt(bytes, 4, 4), NumberAt(bytes, 8, 4));
  } else if (bytes.size() > 2) {
    text += ", sa_data=";
    AppendQuoted(text, bytes.substr(2));
  }
  text += '}';
}

void AppendVectors(std::string& text, std::string_view bytes, const Argument& argument) {
  const size_t word = argument.word_bytes();
  const Captured* data = argument.Find(CAPTURE_VECTOR_DATA);
  bool starts_empty =
      data != nullptr && bytes.size() > 2 * word && NumberAt(bytes, word, word) == 0;
  const bool has_more = bytes.size() / (2 * word) < static_cast<uint32_t>(argument.Neighbour(1));
  AppendArray(text, bytes, 2 * word, has_more, [&](std::string_view vector) {
    text += "{iov_base=";
    if (std::exchange(starts_empty, false)) {
      text += NumberAt(vector, 0, word) != 0 ? R"("")" : "NULL";
    } else {
      AppendData(text, std::exchange(data, nullptr), NumberAt(vector, 0, word));
    }
    Print(text, ", iov_len={}}}", NumberAt(vector, word, word));
  });
}

void AppendMessage(std::string& text, std::string_view bytes, const Argument& argument) {
  AppendMessageHeader(text, bytes, argument, argument.Find(CAPTURE_MESSAGE_DATA));
}

// Only the first has been copied.
void AppendMessages(std::string& text, std::string_view bytes, const Argument& argument) {
  const SyscallRecord& record = argument.record;
  const bool is_received = argument.declared.type.ends_with("_out");
  const uint64_t length = NumberAt(bytes, 7 * argument.word_bytes(), 4);
  const Captured* data = argument.Find(CAPTURE_MESSAGE_DATA);
  Captured received{};
  if (is_received && data != nullptr && length <= data->bytes.size()) {
    // The rest of the buffer is as it was before the call.
    received = {data->kind, data->place, ITEM_WHOLE, data->bytes.substr(0, length)};
    data = &received;
  }
  text += "[{msg_hdr=";
  AppendMessageHeader(text, bytes, argument, data);
  if (record.kind == SyscallRecord::kExit && record.result > 0) Print(text, ", msg_len={}", length);
  const int64_t count = is_received ? record.result : static_cast<uint32_t>(argument.Neighbour(1));
  text += count > 1 ? "}, ...]" : "}]";
}

void AppendPollFds(std::string& text, std::string_view bytes, const Argument& argument) {
  static const Constants& events = ConstantsOf("poll_events");
  const bool has_results =
      argument.record.kind == SyscallRecord::kExit && argument.record.result > 0;
  const bool has_more = bytes.size() / 8 < static_cast<uint32_t>(argument.Neighbour(1));
  AppendArray(text, bytes, 8, has_more, [&](std::string_view entry) {
    Print(text, "{{fd={}, events=", SignedAt(entry, 0, 4));
    events.Append(text, NumberAt(entry, 4, 2));
    if (has_results && NumberAt(entry, 6, 2) != 0) {
      text += ", revents=";
      events.Append(text, NumberAt(entry, 6, 2));
    }
    text += '}';
  });
}

void AppendFdSet(std::string& text, std::string_view bytes, const Argument& argument) {
  const size_t count = static_cast<uint32_t>(argument.record.arguments[0]);
  text += '[';
  const char* separator = "";
  for (size_t fd = 0; fd < std::min(count, bytes.size() * 8); ++fd) {
    if ((NumberAt(bytes, fd / 8, 1) >> fd % 8 & 1) != 0) {
      Print(text, "{}{}", std::exchange(separator, " "), fd);
    }
  }
  text += count > bytes.size() * 8 ? " ...]" : "]";
}

void AppendEpollEvent(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  static const Constants& events = ConstantsOf("epoll_flags");
  const uint64_t data = NumberAt(bytes, offsetof(epoll_event, data), 8);
  text += "{events=";
  events.Append(text, NumberAt(bytes, 0, 4));
  Print(text, ", data={{u32={}, u64={}}}}}", static_cast<uint32_t>(data), data);
}

void AppendEpollEvents(std::string& text, std::string_view bytes, const Argument& argument) {
  const bool has_more = std::cmp_less(bytes.size() / sizeof(epoll_event), argument.record.result);
  AppendArray(text, bytes, sizeof(epoll_event), has_more,
              [&](std::string_view event) { AppendEpollEvent(text, event, argument); });
}

void AppendTime(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  AppendTimeOf(text, bytes, bytes.size() / 2, "tv_nsec");
}

void AppendTimeval(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  AppendTimeOf(text, bytes, bytes.size() / 2, "tv_usec");
}

void AppendLimit(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  AppendLimitOf(text, bytes, bytes.size() / 2);
}

void AppendSignalSet(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  AppendSignals(text, NumberAt(bytes, 0, 8));
}

void AppendSignalAction(std::string& text, std::string_view bytes, const Argument& argument) {
  const size_t word = argument.word_bytes();
  const uint64_t handler = NumberAt(bytes, 0, word);
  text += "{sa_handler=";
  handler > 1 ? AppendPointer(text, handler) : void(text += handler == 0 ? "SIG_DFL" : "SIG_IGN");
  text += ", sa_mask=";
  AppendSignals(text, NumberAt(bytes, 3 * word, 8));
  text += ", sa_flags=";
  ConstantsOf("action_flags").Append(text, NumberAt(bytes, word, 4));
  if (const uint64_t restorer = NumberAt(bytes, 2 * word, word)) {
    Print(text, ", sa_restorer={:#x}", restorer);
  }
  text += '}';
}

void AppendWaitStatus(std::string& text, std::string_view bytes, const Argument& argument) {
  if (FoundNoChild(argument)) return AppendPointer(text, argument.value());
  const auto status = static_cast<int>(SignedAt(bytes, 0, 4));
  if (WIFEXITED(status)) {
    Print(text, "[{{WIFEXITED(s) && WEXITSTATUS(s) == {}}}]", WEXITSTATUS(status));
  } else if (WIFCONTINUED(status)) {
    text += "[{WIFCONTINUED(s)}]";
  } else if (WIFSTOPPED(status)) {
    text += "[{WIFSTOPPED(s) && WSTOPSIG(s) == ";
    AppendSignal(text, WSTOPSIG(status));
    text += "}]";
  } else {
    text += "[{WIFSIGNALED(s) && WTERMSIG(s) == ";
    AppendSignal(text, WTERMSIG(status));
    text += WCOREDUMP(status) ? " && WCOREDUMP(s)}]" : "}]";
  }
}

// waitid fills in no more of a siginfo than this.
void AppendChildInfo(std::string& text, std::string_view bytes, const Argument& argument) {
  static constexpr std::string_view kCodes[] = {"CLD_EXITED",  "CLD_KILLED",  "CLD_DUMPED",
                                                "CLD_TRAPPED", "CLD_STOPPED", "CLD_CONTINUED"};
  // With WNOHANG and no child to report, all is 0.
  if (NumberAt(bytes, 0, 4) == 0) return void(text += "{}");
  const int64_t code = SignedAt(bytes, 8, 4);
  const size_t child = argument.record.call->is_32_bit ? 12 : 16;
  text += "{si_signo=";
  AppendSignal(text, NumberAt(bytes, 0, 4));
  text += ", si_code=";
  code >= CLD_EXITED&& code <= CLD_CONTINUED ? void(text += kCodes[code - CLD_EXITED])
                                             : Print(text, "{}", code);
  Print(text, ", si_pid={}, si_uid={}, si_status=", SignedAt(bytes, child, 4),
        NumberAt(bytes, child + 4, 4));
  const uint64_t status = NumberAt(bytes, child + 8, 4);
  code == CLD_EXITED ? Print(text, "{}", status) : AppendSignal(text, status);
  text += ", ...}";
}

void AppendUsage(std::string& text, std::string_view bytes, const Argument& argument) {
  if (FoundNoChild(argument)) return AppendPointer(text, argument.value());
  const size_t word = argument.word_bytes();
  text += "{ru_utime=";
  AppendTimeOf(text, bytes, word, "tv_usec");
  text += ", ru_stime=";
  AppendTimeOf(text, bytes.substr(std::min(bytes.size(), 2 * word)), word, "tv_usec");
  text += ", ...}";
}

void AppendCloneArguments(std::string& text, std::string_view bytes, const Argument& /*argument*/) {
  text += "{flags=";
  ConstantsOf("clone_bits").Append(text, NumberAt(bytes, 0, 4));
  text += ", exit_signal=";
  AppendSignal(text, NumberAt(bytes, 32, 4));
  text += ", stack=";
  AppendPointer(text, NumberAt(bytes, 40, 8));
  Print(text, ", stack_size={:#x}, ...}}", NumberAt(bytes, 48, 8));
}

}  // namespace tracerd::sources::syscalls
