#include "daemon/sources/watch/event_rows.h"

#include <arpa/inet.h>
#include <sys/wait.h>

#include <bit>

#include "bpf/watch.h"
#include "daemon/kernel/bpf/record_channel.h"
#include "daemon/kernel/syscalls/constants.h"
#include "lib/tracefmt/event_format.h"

namespace tracerd::sources::watch {
namespace {

std::string SignalName(uint32_t signal) {
  std::string name;
  AppendSignal(name, signal);
  return name;
}

std::string_view WithoutLastNul(std::string_view text) {
  if (text.ends_with('\0')) text.remove_suffix(1);
  return text;
}

void WriteExec(std::string_view bytes, WatchRows& rows) {
  const auto exec = LoadUnaligned<watch_exec>(bytes.data());
  const std::string_view text = bytes.substr(sizeof(exec));
  rows.Write(kEventNames[WATCH_EXEC], exec.head,
             {{"ppid", exec.parent},
              {"uid", exec.uid},
              {"path", WithoutLastNul(text.substr(0, exec.path_bytes))},
              {"args", WithoutLastNul(text.substr(exec.path_bytes))},
              {"args_cut", uint64_t{1}, exec.is_cut != 0}});
}

void WriteExit(const watch_exit& exit, WatchRows& rows) {
  const auto status = static_cast<int>(exit.status);
  rows.Write(kEventNames[WATCH_EXIT], exit.head,
             {{"ppid", exit.parent},
              {"uid", exit.uid},
              {"status", static_cast<uint64_t>(WEXITSTATUS(status)), WIFEXITED(status)},
              {"signal", SignalName(WTERMSIG(status)), !WIFEXITED(status)},
              {"lifetime_ns", uint64_t{exit.lifetime_ns}}});
}

// An IPv6 socket can talk to IPv4 peers, and then it is shown as an IPv4 one.
std::string AddressText(int family, const uint8_t (&bytes)[16]) {
  const auto v6 = std::bit_cast<in6_addr>(bytes);
  const bool is_mapped = family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&v6);
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(is_mapped ? AF_INET : family, is_mapped ? bytes + 12 : bytes, text, sizeof(text));
  return text;
}

std::string WithPort(const std::string& address, uint16_t port) {
  return address.find(':') == address.npos ? fmt::format("{}:{}", address, port)
                                           : fmt::format("[{}]:{}", address, port);
}

void WriteTcp(const watch_tcp& tcp, WatchRows& rows) {
  const uint32_t kind = tcp.head.kind;
  const uint16_t local_port = ntohs(tcp.local_port), remote_port = ntohs(tcp.remote_port);
  const std::string remote = AddressText(tcp.family, tcp.remote);
  const bool is_timed = (kind == WATCH_CONNECT || kind == WATCH_CLOSE) && tcp.duration_ns != 0;
  rows.Write(kEventNames[kind], tcp.head,
             {{"local", WithPort(AddressText(tcp.family, tcp.local), local_port)},
              {"remote", WithPort(remote, remote_port)},
              {"local_port", local_port},
              {"remote_address", remote},
              {"remote_port", remote_port},
              {"sent_bytes", uint64_t{tcp.sent_bytes}, kind == WATCH_CLOSE},
              {"received_bytes", uint64_t{tcp.received_bytes}, kind == WATCH_CLOSE},
              {"duration_ns", uint64_t{tcp.duration_ns}, is_timed},
              {"errno", tcp.error != 0 ? NameOfError(tcp.error).name : "", tcp.error != 0}});
}

void WriteSignal(watch_signal signal, WatchRows& rows) {
  constexpr std::string_view kHidden = "[other]";
  if (signal.receiver_party == PARTY_HIDDEN) SetComm(signal.head.task, kHidden);
  if (signal.sender_party != PARTY_TASK) {
    SetComm(signal.sender, signal.sender_party == PARTY_KERNEL ? "[kernel]" : kHidden);
  }
  rows.Write(kEventNames[signal.head.kind], signal.head,
             {{"signal", SignalName(signal.number)},
              {"sender_pid", signal.sender.pid, signal.sender_party == PARTY_TASK},
              {"sender", TextIn(signal.sender.comm)}});
}

}  // namespace

void WriteEvent(std::string_view record, WatchRows& rows) {
  switch (LoadUnaligned<record_head>(record.data()).kind) {
    case WATCH_EXEC:
      return WriteExec(record, rows);
    case WATCH_EXIT:
      return WriteExit(LoadUnaligned<watch_exit>(record.data()), rows);
    case WATCH_SIGNAL:
    case WATCH_OOM_KILL:
      return WriteSignal(LoadUnaligned<watch_signal>(record.data()), rows);
    default:
      return WriteTcp(LoadUnaligned<watch_tcp>(record.data()), rows);
  }
}

}  // namespace tracerd::sources::watch
