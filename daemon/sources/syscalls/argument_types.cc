#include "daemon/sources/syscalls/argument_types.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/kernel/syscalls/constants.h"
#include "daemon/sources/syscalls/structures.h"

namespace tracerd::sources::syscalls {
namespace {

// How many elements of an array are shown.
constexpr size_t kMaxElements = 16;

void AppendHex(std::string& text, const Argument& argument) {
  argument.value() == 0 ? void(text += '0') : Print(text, "{:#x}", argument.value());
}

void AppendMode(std::string& text, const Argument& argument) {
  Print(text, "{:#03o}", static_cast<uint16_t>(argument.value()));
}

void AppendOpenMode(std::string& text, const Argument& argument) {
  const uint64_t flags = argument.Neighbour(-1);
  if ((flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE) AppendMode(text, argument);
}

void AppendFcntlArgument(std::string& text, const Argument& argument) {
  switch (static_cast<int>(argument.Neighbour(-1))) {
    case F_GETFD:
    case F_GETFL:
    case F_GETOWN:
    case F_GETSIG:
    case F_GETLEASE:
    case F_GETPIPE_SZ:
    case F_GET_SEALS:
      return;
    case F_SETFD:
      return ConstantsOf("descriptor_flags").Append(text, argument.value());
    case F_SETFL:
      return ConstantsOf("open_flags").Append(text, argument.value());
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
    case F_SETOWN:
    case F_SETPIPE_SZ:
      return Print(text, "{}", static_cast<int>(argument.value()));
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
      if (const Captured* lock = argument.Find(CAPTURE_FIXED)) {
        return AppendFileLock(text, lock->bytes, argument);
      }
      [[fallthrough]];
    default:
      return AppendHex(text, argument);
  }
}

void AppendProtocol(std::string& text, const Argument& argument) {
  const auto family = static_cast<int>(argument.Neighbour(-2));
  if (family == AF_INET || family == AF_INET6) {
    return ConstantsOf("ip_protocol").Append(text, argument.value());
  }
  Print(text, "{}", static_cast<int>(argument.value()));
}

// The options of a level are listed under the level's name.
void AppendSocketOption(std::string& text, const Argument& argument) {
  std::string level;
  ConstantsOf("socket_level").Append(level, argument.Neighbour(-1));
  const auto options = std::ranges::find(AllConstants(), level, &Constants::type);
  options != AllConstants().end() ? options->Append(text, argument.value())
                                  : AppendHex(text, argument);
}

void AppendCloneFlags(std::string& text, const Argument& argument) {
  const uint32_t signal = argument.record.call->forks() ? argument.value() & CSIGNAL : 0;
  const uint32_t flags = argument.value() - signal;
  if (flags != 0 || signal == 0) ConstantsOf("clone_bits").Append(text, flags);
  if (flags != 0 && signal != 0) text += '|';
  if (signal != 0) AppendSignal(text, signal);
}

int FutexCommand(const Argument& argument) {
  return static_cast<int>(argument.record.arguments[1]) & FUTEX_CMD_MASK;
}

void AppendFutexOperation(std::string& text, const Argument& argument) {
  static const Constants& commands = ConstantsOf("futex_command");
  commands.Append(text, FutexCommand(argument));
  if (argument.value() & FUTEX_PRIVATE_FLAG) text += "_PRIVATE";
  if (argument.value() & FUTEX_CLOCK_REALTIME) text += "|FUTEX_CLOCK_REALTIME";
}

bool FutexRequeues(int command) {
  return command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE || command == FUTEX_WAKE_OP ||
         command == FUTEX_CMP_REQUEUE_PI;
}

void AppendFutexTimeout(std::string& text, const Argument& argument) {
  const int command = FutexCommand(argument);
  if (FutexRequeues(command)) return Print(text, "{}", static_cast<uint32_t>(argument.value()));
  if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_UNLOCK_PI ||
      command == FUTEX_TRYLOCK_PI) {
    return;
  }
  const Captured* time = argument.Find(CAPTURE_FIXED);
  time != nullptr ? AppendTime(text, time->bytes, argument) : AppendPointer(text, argument.value());
}

void AppendFutexAddress(std::string& text, const Argument& argument) {
  const int command = FutexCommand(argument);
  if (FutexRequeues(command) || command == FUTEX_WAIT_REQUEUE_PI) {
    AppendPointer(text, argument.value());
  }
}

void AppendFutexMask(std::string& text, const Argument& argument) {
  const int command = FutexCommand(argument);
  const bool has_mask = command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET;
  const auto value = static_cast<uint32_t>(argument.value());
  if (has_mask && value == FUTEX_BITSET_MATCH_ANY) {
    text += "FUTEX_BITSET_MATCH_ANY";
  } else if (has_mask || (FutexRequeues(command) && command != FUTEX_REQUEUE)) {
    Print(text, "{:#x}", value);
  }
}

// The registers of an exec that began before the session have gone with the old program.
void AppendEnvironment(std::string& text, const Argument& argument) {
  const bool is_known = argument.record.entry_ns != 0 || argument.record.result != 0;
  is_known ? AppendPointer(text, argument.value()) : void(text += "...");
}

// Makes the types for one argument of one call.
class TypeMaker {
 public:
  TypeMaker(const Syscall& call, const SyscallArgument& argument, const CaptureOptions& options)
      : call_(call),
        type_(argument.type),
        place_(argument.place),
        word_(call.is_32_bit ? 4 : 8),
        options_(options) {}

  std::optional<ArgumentType> Make() const {
    for (const auto family : {&TypeMaker::Number, &TypeMaker::Bytes, &TypeMaker::FixedStructure,
                              &TypeMaker::SizedStructure}) {
      if (std::optional<ArgumentType> type = (this->*family)()) return type;
    }
    return std::nullopt;
  }

 private:
  using Form = ArgumentType::Form;
  using Time = syscall_capture_time;

  syscall_capture Capture(syscall_capture_kind kind, Time time, size_t limit, int size_place = 0,
                          size_t unit = 1) const {
    return {static_cast<uint8_t>(kind),
            static_cast<uint8_t>(time),
            place_,
            static_cast<uint8_t>(size_place),
            static_cast<uint16_t>(unit),
            static_cast<uint16_t>(limit)};
  }

  // The address stands for a structure that could not be read.
  static ArgumentType Structure(AppendStructure* append, const syscall_capture& capture) {
    const auto kind = static_cast<syscall_capture_kind>(capture.kind);
    return {.append =
                [append, kind](std::string& text, const Argument& argument) {
                  const Captured* piece = argument.Find(kind);
                  piece != nullptr ? append(text, piece->bytes, argument)
                                   : AppendPointer(text, argument.value());
                },
            .captures = {capture}};
  }

  // A type whose name ends in "_out" is one that the kernel fills in.
  Time time() const { return type_.ends_with("_out") ? CAPTURE_ON_SUCCESS : CAPTURE_AT_EXIT; }
  // For an input that is overwritten only by a call that is quick and succeeds.
  Time before_success() const { return options_.is_filtered ? CAPTURE_AT_EXIT : CAPTURE_AT_ENTRY; }
  bool Is(std::string_view stem) const {
    return type_.starts_with(stem) &&
           (type_.size() == stem.size() || type_.substr(stem.size()) == "_in" ||
            type_.substr(stem.size()) == "_out");
  }
  size_t time_bytes() const { return call_.name.ends_with("time64") ? 16 : 2 * word_; }

  std::optional<ArgumentType> Number() const {
    static constexpr std::pair<std::string_view, Form> kPlain[] = {
        {"int", Form::kInt},        {"long", Form::kLong},
        {"wide", Form::kLong},      {"wide_high_first", Form::kLong},
        {"size", Form::kSize},      {"unsigned", Form::kUnsigned},
        {"pointer", Form::kPointer}};
    for (const auto& [name, form] : kPlain) {
      if (type_ == name) return ArgumentType{form};
    }
    using Append = void (*)(std::string&, const Argument&);
    static constexpr std::pair<std::string_view, Append> kWritten[] = {
        {"hex", AppendHex},
        {"pages", AppendHex},
        {"mode", AppendMode},
        {"open_mode", AppendOpenMode},
        {"file_mode",
         [](std::string& text, const Argument& it) { AppendFileMode(text, it.value()); }},
        {"signal", [](std::string& text, const Argument& it) { AppendSignal(text, it.value()); }},
        {"protocol", AppendProtocol},
        {"socket_option", AppendSocketOption},
        {"clone_flags", AppendCloneFlags},
        {"futex_operation", AppendFutexOperation},
        {"futex_address", AppendFutexAddress},
        {"futex_mask", AppendFutexMask},
        {"envp", AppendEnvironment}};
    for (const auto& [name, append] : kWritten) {
      if (type_ == name) return ArgumentType{.append = append};
    }
    const auto names = std::ranges::find(AllConstants(), type_, &Constants::type);
    if (names == AllConstants().end()) return std::nullopt;
    return ArgumentType{.append = [names](std::string& text, const Argument& argument) {
      names->Append(text, argument.value());
    }};
  }

  std::optional<ArgumentType> Bytes() const {
    constexpr size_t kAll = SYSCALL_MAX_CAPTURE_BYTES;
    const Time input = call_.executes() ? CAPTURE_AT_ENTRY : CAPTURE_AT_EXIT;
    if (type_.ends_with("fd")) {
      return ArgumentType{
          type_ == "dirfd" ? Form::kDirectoryFd : Form::kFd,
          nullptr,
          {Capture(CAPTURE_FILE, type_ == "closed_fd" ? CAPTURE_AT_ENTRY : input, 0)}};
    }
    if (type_ == "path" || type_ == "string") {
      return ArgumentType{Form::kString, nullptr, {Capture(CAPTURE_STRING, input, kAll)}};
    }
    if (type_ == "argv") {
      return ArgumentType{Form::kStrings, nullptr, {Capture(CAPTURE_STRINGS, input, kAll)}};
    }
    if (type_ == "text_out") {
      // Of these, only getcwd ends its text with a NUL.
      const auto kind = call_.name == "getcwd" ? CAPTURE_STRING : CAPTURE_ARRAY;
      return ArgumentType{Form::kString, nullptr, {Capture(kind, time(), kAll, SYSCALL_RESULT)}};
    }
    if (!Is("data")) return std::nullopt;
    if (options_.data_bytes == 0) return ArgumentType{Form::kPointer};
    const int size_place = time() == CAPTURE_ON_SUCCESS ? SYSCALL_RESULT : place_ + 1;
    return ArgumentType{
        Form::kString, nullptr, {Capture(CAPTURE_ARRAY, time(), options_.data_bytes, size_place)}};
  }

  std::optional<ArgumentType> FixedStructure() const {
    const struct {
      bool matches;
      AppendStructure* append;
      size_t bytes;
      Time time;
      // A 32-bit program lays it out in another way, and gets its address.
      bool is_native_only = false;
    } structures[] = {// These two are read only as far as the size.
                      {Is("stat"), AppendStat, 56, CAPTURE_ON_SUCCESS},
                      {Is("statx"), AppendStatx, 48, CAPTURE_ON_SUCCESS},
                      {Is("open_how"), AppendOpenHow, 24, time()},
                      {Is("fd_pair"), AppendFdPair, 8, CAPTURE_ON_SUCCESS},
                      {Is("int"), AppendInt, 4, time()},
                      {Is("wait_status"), AppendWaitStatus, 4, CAPTURE_ON_SUCCESS},
                      {Is("child_info"), AppendChildInfo, 28, time()},
                      {Is("usage"), AppendUsage, 4 * word_, time()},
                      {Is("epoll_event"), AppendEpollEvent, sizeof(epoll_event), time()},
                      {Is("time"), AppendTime, time_bytes(), time()},
                      {Is("time64"), AppendTime, 16, time()},
                      {Is("time_left"), AppendTime, time_bytes(), CAPTURE_AT_ENTRY},
                      {Is("timeval"), AppendTimeval, 2 * word_, CAPTURE_AT_ENTRY},
                      {Is("limit"), AppendLimit, 2 * word_, time()},
                      {Is("limit64"), AppendLimit, 16, time()},
                      {Is("signal_set"), AppendSignalSet, 8, time()},
                      {Is("changed_signal_set"), AppendSignalSet, 8, before_success()},
                      {Is("signal_action"), AppendSignalAction, 3 * word_ + 8, time()},
                      {Is("clone_arguments"), AppendCloneArguments, 56, time()},
                      // The kernel takes a set of any size, and this is the C library's.
                      {Is("fd_set"), AppendFdSet, sizeof(fd_set), CAPTURE_AT_ENTRY},
                      {Is("file_system"), AppendFileSystem, 40, CAPTURE_ON_SUCCESS, true},
                      {Is("file_times"), AppendFileTimes, 2 * sizeof(timespec), time(), true},
                      {Is("system_names"), AppendSystemNames, 130, CAPTURE_ON_SUCCESS, true}};
    for (const auto& [matches, append, bytes, when, is_native_only] : structures) {
      if (!matches) continue;
      if (is_native_only && call_.is_32_bit) return ArgumentType{Form::kPointer};
      return Structure(append, Capture(CAPTURE_FIXED, when, bytes));
    }
    if (Is("fcntl_argument")) {
      ArgumentType type{.append = AppendFcntlArgument};
      if (!call_.is_32_bit) type.captures = {Capture(CAPTURE_FIXED, time(), sizeof(struct flock))};
      return type;
    }
    if (!Is("futex_timeout")) return std::nullopt;
    return ArgumentType{.append = AppendFutexTimeout,
                        .captures = {Capture(CAPTURE_FIXED, time(), time_bytes())}};
  }

  std::optional<ArgumentType> SizedStructure() const {
    const auto array = [&](AppendStructure* append, size_t unit, Time when, int size_place) {
      return Structure(append, Capture(CAPTURE_ARRAY, when, kMaxElements * unit, size_place, unit));
    };
    const bool is_output = time() == CAPTURE_ON_SUCCESS;
    if (Is("poll_fds")) return array(AppendPollFds, 8, time(), place_ + 1);
    if (Is("epoll_events")) {
      return array(AppendEpollEvents, sizeof(epoll_event), CAPTURE_ON_SUCCESS, SYSCALL_RESULT);
    }
    if (Is("address") || Is("option")) {
      return Structure(Is("address") ? AppendSocketAddress : AppendOptionValue,
                       Capture(is_output ? CAPTURE_SIZED_BY_POINTER : CAPTURE_ARRAY, time(),
                               sizeof(sockaddr_storage), place_ + 1));
    }
    const bool is_message = Is("message") || Is("messages");
    if (!Is("vectors") && !is_message) return std::nullopt;
    ArgumentType type = array(AppendVectors, 2 * word_, CAPTURE_AT_EXIT, place_ + 1);
    if (is_message) {
      type = Is("message")
                 ? Structure(AppendMessage, Capture(CAPTURE_FIXED, CAPTURE_AT_EXIT, 7 * word_))
                 : Structure(AppendMessages, Capture(CAPTURE_FIXED, time(), 8 * word_));
      type.captures.push_back(Capture(CAPTURE_FIRST_BUFFER, time(), sizeof(sockaddr_storage)));
    }
    if (options_.data_bytes != 0) {
      // The result of recvmmsg counts messages.
      const bool returns_bytes = is_output && !Is("messages");
      type.captures.push_back(Capture(is_message ? CAPTURE_MESSAGE_DATA : CAPTURE_VECTOR_DATA,
                                      time(), options_.data_bytes,
                                      returns_bytes ? SYSCALL_RESULT : 0));
    }
    return type;
  }

  const Syscall& call_;
  const std::string_view type_;
  const uint8_t place_;
  const size_t word_;
  const CaptureOptions& options_;
};

}  // namespace

std::optional<ArgumentType> TypeOf(const Syscall& call, const SyscallArgument& argument,
                                   const CaptureOptions& options) {
  return TypeMaker(call, argument, options).Make();
}

}  // namespace tracerd::sources::syscalls
