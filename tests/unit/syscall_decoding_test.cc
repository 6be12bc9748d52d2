// The tables of system calls, and the decoding of what a hostile program passes to them.
#include <gmock/gmock.h>

#include <map>
#include <random>

#include "daemon/sources/syscalls/call_rows.h"
#include "lib/base/quoted.h"

namespace tracerd::sources::syscalls {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;
using ::testing::Not;

std::set<std::string_view> Selected(const std::vector<std::string>& patterns) {
  std::set<std::string_view> names;
  const std::vector<const Syscall*> calls = SelectSyscalls(patterns).value();
  for (const Syscall* call : calls) names.insert(call->name);
  return names;
}

TEST(SyscallDecoding, EveryCallHasASignatureThatFitsItsRegistersAndItsPlan) {
  size_t named = 0;
  for (const Syscall& call : AllSyscalls()) {
    if (call.name.empty()) continue;
    ++named;
    EXPECT_TRUE(call.has_signature) << call.name;
    EXPECT_LE(CapturesFor(call, {.data_bytes = 1}).size(), SYSCALL_MAX_CAPTURES) << call.name;
    for (const SyscallArgument& argument : call.arguments) {
      EXPECT_TRUE(TypeOf(call, argument, {}).has_value()) << call.name << ' ' << argument.type;
      const bool takes_two = call.is_32_bit && argument.type.starts_with("wide");
      EXPECT_LT(argument.place + takes_two, SYSCALL_ARGUMENTS) << call.name;
    }
    const auto path = std::ranges::find_if(call.arguments, &SyscallArgument::is_path);
    if (path != call.arguments.end()) EXPECT_EQ(path->name, "path") << call.name;
  }
  EXPECT_GT(named, 300);
}

TEST(SyscallDecoding, ACallThatIsNotDecodedHasTheCountThatTheKernelDeclares) {
  const std::map<std::string_view, size_t> counts = {
      {"vhangup", 0}, {"io_destroy", 1}, {"timer_gettime", 2}, {"msgrcv", 5}, {"mbind", 6}};
  std::set<std::string_view> found;
  for (const Syscall& call : AllSyscalls()) {
    if (!counts.contains(call.native_name)) continue;
    found.insert(call.native_name);
    EXPECT_EQ(call.arguments.size(), counts.at(call.native_name)) << call.name;
  }
  EXPECT_EQ(found.size(), counts.size());
}

TEST(SyscallDecoding, ClassesGlobsAndExclusionsSelectAsInStrace) {
  EXPECT_THAT(Selected({"%file"}), IsSupersetOf({"openat", "execve", "newfstatat", "getcwd"}));
  EXPECT_THAT(Selected({"%file"}), Not(Contains("read")));
  EXPECT_THAT(Selected({"%process"}), IsSupersetOf({"clone3", "wait4", "exit_group", "kill"}));
  EXPECT_EQ(Selected({"%network"}), Selected({"%net"}));
  EXPECT_THAT(Selected({"pipe2", "?etsockopt", "!getsockopt"}),
              testing::ElementsAre("pipe2", "setsockopt"));
  EXPECT_THAT(Selected({"!read"}),
              testing::AllOf(Contains("write"), Contains(""), Not(Contains("read"))));
}

TEST(SyscallDecoding, AnyBytesGivePrintableText) {
  std::mt19937_64 random(1);
  for (const Syscall& call : AllSyscalls()) {
    for (int round = 0; round < 20 && !call.name.empty(); ++round) {
      SyscallRecord record{.call = &call, .result = static_cast<int64_t>(random() % 3)};
      for (uint64_t& value : record.arguments) value = random() >> random() % 64;
      std::deque<std::string> pieces;
      for (const syscall_capture& capture : CapturesFor(call, {.data_bytes = 64})) {
        std::string& bytes = pieces.emplace_back(random() % 130, '\0');
        std::ranges::generate(bytes, [&] { return random() % 2 == 0 ? random() % 11 : random(); });
        record.captured.push_back(
            {static_cast<syscall_capture_kind>(capture.kind), capture.argument, ITEM_WHOLE, bytes});
      }
      for (const SyscallArgument& argument : call.arguments) {
        const ArgumentType type =
            TypeOf(call, argument, {.data_bytes = 64}).value_or(ArgumentType());
        std::string text;
        if (type.append) type.append(text, {record, argument});
        EXPECT_TRUE(std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
            << call.name << ": " << text;
      }
    }
  }
}

TEST(SyscallDecoding, AnEscapeNeverSwallowsTheDigitAfterIt) {
  std::string text;
  AppendQuoted(text, std::string_view("\1\0012\0018\0", 6), /*is_cut=*/true);
  EXPECT_EQ(text, R"("\1\0012\18\0"...)");
}

}  // namespace
}  // namespace tracerd::sources::syscalls
