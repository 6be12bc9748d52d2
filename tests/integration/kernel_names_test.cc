// Kernel symbols, from /proc/kallsyms and by asking the kernel, each as the other's oracle.
#include <random>

#include "daemon/stacks/kernel_namer.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using ::testing::IsEmpty;

TEST(KernelLookup, AgreesWithKallsyms) {
  const auto table = SharedKernelSymbols().value();
  const auto lookup = KernelLookup::Create().value();
  const KernelText text = lookup->text();
  EXPECT_EQ(std::pair(text.start, text.end), std::pair(table->text().start, table->text().end));
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const uint64_t address = text.start + random() % (text.end - text.start);
    const KernelSymbol asked = lookup->Find(address).value(), listed = table->Find(address).value();
    ASSERT_EQ(std::tie(asked.address, asked.size, asked.name, asked.module),
              std::tie(listed.address, listed.size, listed.name, listed.module));
  }
  for (const uint64_t address : {0x0UL, 0x400000UL, UINT64_MAX}) {
    EXPECT_EQ(lookup->Find(address), std::nullopt) << std::hex << address;
  }
}

TEST(GuestKernelLookup, NamesBpfPrograms) {
  const auto lookup = KernelLookup::Create().value();
  // Its own program is one.
  const std::string line = RunProgram({"grep", "-m1", "_tracerd_symbol", "/proc/kallsyms"}).out;
  const std::vector<std::string_view> words = Words(line);
  ASSERT_EQ(words.size(), 4) << line;
  const KernelSymbol symbol = lookup->Find(*ParseInteger<uint64_t>(words[0], 16) + 4).value();
  EXPECT_EQ(symbol.name, words[2]);
  EXPECT_EQ(symbol.module, "bpf");
}

TEST(GuestKernelLookup, AFrameInCodeThatAKprobeMadeHasItsName) {
  const Daemon daemon;
  Process tracer = daemon.StartCtl(kRoot, {"trace", "-e", "kprobe:vfs_rmdir", "-a"});
  ASSERT_TRUE(tracer.WaitForOut("# tracer"));
  const std::string line = RunProgram({"grep", "-m1", "__builtin__", "/proc/kallsyms"}).out;
  const std::vector<std::string_view> words = Words(line);
  ASSERT_EQ(words.size(), 4) << line;
  std::string published;
  BatchBuilder builder(0,
                       [&](const v1::Batch& batch, uint64_t) { published = batch.DebugString(); });
  KernelNamer().AddFrame(builder, *ParseInteger<uint64_t>(words[0], 16) + 4);
  builder.AddNote("code", "so that there is something to flush");
  builder.Flush(NowNs());
  EXPECT_THAT(published, testing::HasSubstr(std::string(words[2])));
}

TEST(GuestKernelLookup, NamesNothingWhereTheKernelHidesItsAddresses) {
  const uint64_t address = SharedKernelSymbols().value()->text().start + 0x10000;
  ASSERT_NE(KernelNamer().Find(address), std::nullopt);
  const auto restrict_pointers = [](const std::string& level) {
    return RunProgram({"sh", "-c", "echo $0 >/proc/sys/kernel/kptr_restrict", level}).status;
  };
  ASSERT_EQ(restrict_pointers("2"), 0);
  EXPECT_EQ(KernelNamer().Find(address), std::nullopt);
  restrict_pointers("0");
}

TEST(KernelSymbolTable, IsSharedAndMatchesTheKernelsText) {
  std::shared_ptr<const KernelSymbols> table = SharedKernelSymbols().value();
  const KernelSymbol symbol = table->FindFunctions("vfs_read").functions.at(0);
  EXPECT_EQ(table->Find(symbol.address + symbol.size - 1)->name, "vfs_read");
  EXPECT_THAT(RunProgram({"grep", "-m1", " vfs_read$", "/proc/kallsyms"}).out,
              testing::StartsWith(fmt::format("{:x} ", symbol.address)));
  const std::weak_ptr<const KernelSymbols> watcher = std::exchange(table, nullptr);
  EXPECT_TRUE(watcher.expired());
}

TEST(GuestKernelSymbolTable, NamesAModuleLoadedLater) {
  RunProgram({"rmmod", "dummy"});
  const auto before = SharedKernelSymbols().value();
  EXPECT_THAT(before->FindFunctions("*", "dummy").functions, IsEmpty());
  // An earlier test's BPF programs may still be going away.
  EXPECT_TRUE(
      WaitUntil([] { return SharedKernelSymbols().value() == SharedKernelSymbols().value(); }));
  ASSERT_EQ(RunProgram({"modprobe", "dummy"}).status, 0);
  const auto after = SharedKernelSymbols().value();
  const KernelSymbol symbol = after->FindFunctions("dummy_xmit", "dummy").functions.at(0);
  KernelNamer namer;
  EXPECT_EQ(namer.Find(symbol.address + 1)->size, symbol.size);
  EXPECT_EQ(namer.Find(symbol.address + 1)->module, "dummy");
  EXPECT_EQ(after->Find(symbol.address + 1)->module, "dummy");
  RunProgram({"rmmod", "dummy"});
}

}  // namespace
}  // namespace tracerd::rig
