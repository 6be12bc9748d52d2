#include "daemon/kernel/syscalls/syscall_table.h"

#include <algorithm>
#include <map>

#include "bpf/syscalls.h"
#include "daemon/kernel/syscalls/signatures.h"
#include "lib/base/text.h"

namespace tracerd::inline kernel_syscalls {
namespace {

struct Number {
  std::string_view name;
  uint16_t number;
};

constexpr Number kNativeNumbers[] = {
#include "daemon/kernel/syscalls/numbers/native.inc"
};

constexpr std::pair<std::string_view, uint8_t> kDeclaredCounts[] = {
#include "daemon/kernel/syscalls/numbers/counts.inc"
};

// Calls that are newer than the oldest headers that we build with. Every ABI gives them the same
// numbers, in this order.
constexpr uint16_t kFirstNewNumber = 451;
constexpr std::string_view kNewCalls =
    "cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount "
    "lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat "
    "removexattrat open_tree_attr file_getattr file_setattr listns rseq_slice_yield";

#if defined(__x86_64__)
constexpr Number kNewNativeNumbers[] = {{"uretprobe", 335}, {"uprobe", 336}};
constexpr Number kI386Numbers[] = {
#include "daemon/kernel/syscalls/numbers/i386.inc"
};
// In the order of <linux/net.h>.
constexpr std::string_view kSocketCalls =
    "socketcall socket bind connect listen accept getsockname getpeername socketpair send recv "
    "sendto recvfrom shutdown setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg";
#endif

// Tracepoints are named after the kernel's functions.
constexpr std::pair<std::string_view, std::string_view> kTracepointNames[] = {
    {"newstat", "stat"},           {"newlstat", "lstat"},
    {"newfstat", "fstat"},         {"newuname", "uname"},
    {"sendfile64", "sendfile"},    {"umount", "umount2"},
    {"fadvise64_64", "fadvise64"}, {"arm64_personality", "personality"}};

constexpr std::string_view kRegisterNames[SYSCALL_ARGUMENTS] = {"arg1", "arg2", "arg3",
                                                                "arg4", "arg5", "arg6"};

using Signatures = std::map<std::string_view, Syscall>;

std::vector<SyscallArgument> BareRegisters(size_t count) {
  std::vector<SyscallArgument> arguments;
  for (const std::string_view name : std::span(kRegisterNames).first(count)) {
    arguments.push_back({name, "hex"});
  }
  return arguments;
}

void ReadWord(std::string_view word, Syscall& call) {
  const std::string_view rest = word.substr(1);
  if (word[0] == '=') {
    call.result_type = rest;
  } else if (word[0] == '~') {
    call.native_name = rest;
  } else if (word[0] == '#' || word[0] == '*') {
    call.arguments.push_back({rest, word[0] == '#' ? "int" : "pointer"});
  } else {
    const size_t colon = word.find(':');
    call.arguments.push_back({word.substr(0, colon), word.substr(colon + 1)});
  }
}

Signatures ReadSignatures(std::string_view text) {
  Signatures signatures;
  for (const std::string_view line : Lines(text)) {
    for (const std::string_view entry : Split(line, ';')) {
      const std::vector<std::string_view> words = Words(entry);
      const size_t slash = words[0].find('/');
      const std::string_view name = words[0].substr(0, slash);
      Syscall& call = signatures[name] = {.name = name, .native_name = name, .has_signature = true};
      if (slash != std::string_view::npos) call.arguments = BareRegisters(words[0].back() - '0');
      for (const std::string_view word : std::span(words).subspan(1)) ReadWord(word, call);
    }
  }
  return signatures;
}

Signatures ReadCommonSignatures() {
  Signatures all;
  for (const SignatureGroup& group : CommonSignatures()) {
    for (auto& [name, call] : ReadSignatures(group.calls)) {
      call.classes = Words(group.class_name);
      const auto has = [&arguments = call.arguments](std::string_view suffix) {
        return std::ranges::any_of(arguments, [&](const SyscallArgument& argument) {
          return argument.type.ends_with(suffix);
        });
      };
      if (has("path") || name == "getcwd") call.classes.emplace_back("file");
      const bool uses_fds = has("fd") || has("fd_pair") || call.result_type == "fd";
      if (uses_fds && group.class_name != "net") call.classes.emplace_back("desc");
      if (name.starts_with("stat") || name.find("fstat") != name.npos || name == "lstat") {
        call.classes.emplace_back("stat");
      }
      all[name] = std::move(call);
    }
  }
  return all;
}

void TakeDeclaredCount(Syscall& call) {
  for (const auto& [name, count] : kDeclaredCounts) {
    if (name != call.native_name) continue;
    call.arguments = BareRegisters(count);
    call.has_signature = true;
  }
}

void AddAbi(const Signatures& signatures, std::vector<Number> numbers, bool is_32_bit,
            std::vector<Syscall>& table) {
  for (uint16_t number = kFirstNewNumber; const std::string_view name : Words(kNewCalls)) {
    numbers.push_back({name, number++});
  }
  for (const auto& [name, number] : numbers) {
    Syscall& call = table[(is_32_bit ? SYSCALL_SLOTS_PER_ABI : 0) + number];
    call.name = call.native_name = name;
    if (const auto known = signatures.find(name); known != signatures.end()) call = known->second;
    if (!call.has_signature || call.arguments.empty()) TakeDeclaredCount(call);
  }
}

std::vector<Syscall> MakeTable() {
  std::vector<Syscall> table(SYSCALL_SLOTS, {.arguments = BareRegisters(SYSCALL_ARGUMENTS)});
  const Signatures common = ReadCommonSignatures();
  std::vector<Number> numbers(std::begin(kNativeNumbers), std::end(kNativeNumbers));
#if defined(__x86_64__)
  std::ranges::copy(kNewNativeNumbers, std::back_inserter(numbers));
  Signatures i386 = ReadSignatures(I386Signatures());
  for (auto& [name, call] : i386) {
    const auto native = common.find(call.native_name);
    if (native == common.end()) continue;
    call.classes = native->second.classes;
    if (!call.arguments.empty()) continue;
    call.arguments = native->second.arguments;
    call.result_type = native->second.result_type;
  }
  i386.insert(common.begin(), common.end());
  std::vector<Number> i386_numbers(std::begin(kI386Numbers), std::end(kI386Numbers));
  for (uint16_t slot = SYSCALL_SOCKETCALL_SLOT; const std::string_view name : Words(kSocketCalls)) {
    i386_numbers.push_back({name, slot++});
  }
  AddAbi(i386, std::move(i386_numbers), /*is_32_bit=*/true, table);
#endif
  AddAbi(common, std::move(numbers), /*is_32_bit=*/false, table);

  for (uint16_t slot = 0; Syscall& call : table) {
    call.is_32_bit = slot >= SYSCALL_SLOTS_PER_ABI;
    call.slot = slot++;
    for (uint8_t place = 0; SyscallArgument& argument : call.arguments) {
      argument.place = place;
      place += call.is_32_bit && argument.type.starts_with("wide") ? 2 : 1;
    }
  }
  return table;
}

bool Matches(const Syscall& call, std::string_view pattern) {
  if (pattern == "all") return true;
  if (pattern == "%network") pattern = "%net";
  if (pattern.starts_with('%')) return std::ranges::count(call.classes, pattern.substr(1)) != 0;
  return !call.name.empty() &&
         (GlobMatches(pattern, call.name) || GlobMatches(pattern, call.native_name));
}

Status NoMatch(std::string_view pattern) {
  std::vector<std::string> names, classes;
  for (const Syscall& call : AllSyscalls()) {
    names.emplace_back(call.name);
    for (const std::string_view name : call.classes) classes.push_back(fmt::format("%{}", name));
  }
  for (std::vector<std::string>* list : {&names, &classes}) {
    std::ranges::sort(*list);
    list->erase(std::unique(list->begin(), list->end()), list->end());
  }
  if (pattern.starts_with('%')) {
    return Invalid("there is no class '{}'; the classes are {}", Printable(pattern),
                   fmt::join(classes, ", "));
  }
  names.insert(names.end(), classes.begin(), classes.end());
  return Invalid("there is no system call '{}'{}", Printable(pattern), DidYouMean(pattern, names));
}

}  // namespace

uint64_t Syscall::Value(const SyscallArgument& argument, const uint64_t* registers) const {
  const uint64_t first = registers[argument.place];
  if (!is_32_bit) return first;
  constexpr uint64_t kOffsetUnitBytes = 4096;
  if (argument.type == "pages") return first * kOffsetUnitBytes;
  if (argument.type == "long") return int64_t{static_cast<int32_t>(first)};
  if (argument.type == "wide") return first | registers[argument.place + 1] << 32;
  if (argument.type == "wide_high_first") return first << 32 | registers[argument.place + 1];
  return first;
}

std::span<const Syscall> AllSyscalls() {
  static const auto* const table = new std::vector<Syscall>(MakeTable());
  return *table;
}

const Syscall& SyscallNumbered(int64_t number, bool is_32_bit) {
  const size_t slot = std::min<uint64_t>(number, SYSCALL_OTHER_SLOT);
  return AllSyscalls()[(is_32_bit ? SYSCALL_SLOTS_PER_ABI : 0) + slot];
}

const Syscall* SyscallOfTracepoint(std::string_view name) {
  for (const auto& [function, call] : kTracepointNames) {
    if (name == function) name = call;
  }
  const std::span native = AllSyscalls().first(SYSCALL_SLOTS_PER_ABI);
  const auto found = std::ranges::find(native, name, &Syscall::name);
  return found == native.end() ? nullptr : &*found;
}

StatusOr<std::vector<const Syscall*>> SelectSyscalls(std::span<const std::string> patterns) {
  const auto leaves_out = [](const std::string& pattern) { return pattern.starts_with('!'); };
  std::vector<bool> wanted(SYSCALL_SLOTS, std::ranges::all_of(patterns, leaves_out));
  std::vector<bool> unwanted(SYSCALL_SLOTS);
  for (const std::string& pattern : patterns) {
    const std::string_view name = std::string_view(pattern).substr(leaves_out(pattern) ? 1 : 0);
    bool matched = false;
    for (const Syscall& call : AllSyscalls()) {
      if (!Matches(call, name)) continue;
      (leaves_out(pattern) ? unwanted : wanted)[call.slot] = matched = true;
    }
    if (!matched) return NoMatch(name);
  }
  std::vector<const Syscall*> calls;
  for (const Syscall& call : AllSyscalls()) {
    if (wanted[call.slot] && !unwanted[call.slot]) calls.push_back(&call);
  }
  if (calls.empty()) return Invalid("every call that is selected is also left out");
  return calls;
}

}  // namespace tracerd::inline kernel_syscalls
