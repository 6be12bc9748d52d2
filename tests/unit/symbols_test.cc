#include <gmock/gmock.h>

#include <random>

#include "daemon/stacks/binary_search_path.h"
#include "daemon/stacks/kernel_lookup.h"
#include "daemon/stacks/site_cache.h"

namespace tracerd {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

constexpr std::string_view kKallsyms =
    "0000000000000000 A fixed_percpu_data\n"
    "ffffffff81000000 T startup_64\n"
    "ffffffff81000000 T _stext\n"
    "ffffffff81000100 t __pfx_f\n"
    "ffffffff81000110 t f.isra.0\n"
    "ffffffff81000200 t twice\n"
    "ffffffff81000300 t f.isra.0.cold\n"
    "ffffffff81000400 t twice\n"
    "ffffffff81000500 T _etext\n"
    "ffffffff82000000 D f_data\n"
    "ffffffff82000008 B _end\n"
    "ffffffffc0001080 t ext4_last\t[ext4]\n"
    "ffffffffc0001000 t twice\t[ext4]\n"
    "ffffffffc0900000 t bpf_prog_0123_probe\t[bpf]\n";
constexpr std::string_view kModules = "ext4 4096 1 - Live 0xffffffffc0001000\n";

auto Named(std::string_view name) { return Field(&KernelSymbol::name, name); }

TEST(KernelSymbols, AnAddressIsNamedOnlyInsideItsSymbol) {
  const KernelSymbols table = KernelSymbols::Parse(kKallsyms, kModules);
  EXPECT_EQ(table.text().start, 0xffffffff81000000);
  EXPECT_EQ(table.Find(0xffffffff81000004)->name, "startup_64");
  EXPECT_EQ(table.Find(0xffffffff810001ff)->size, 0xf0);
  EXPECT_EQ(table.Find(0xffffffff82000004)->name, "f_data");
  EXPECT_EQ(table.Find(0xffffffffc0001fff)->name, "ext4_last");
  EXPECT_EQ(table.Find(0xffffffffc0001004)->module, "ext4");
  EXPECT_EQ(table.Find(0xffffffffc0900010)->module, "bpf");
  for (const uint64_t address : {0x0UL, 0x400000UL, 0xffffffff81000600, 0xffffffff90000000,
                                 0xffffffffc0002000, 0xffffffffd0000000}) {
    EXPECT_EQ(table.Find(address), std::nullopt) << std::hex << address;
  }
  EXPECT_EQ(KernelSymbols::Parse("0 T _stext\n0 t hidden\t[m]\n").Find(8), std::nullopt);
}

TEST(KernelSymbols, TheNameOfASystemCallSuggestsItAndNoLookalike) {
  const KernelSymbols table =
      KernelSymbols::Parse("10 t jread\n20 T __x64_sys_read\n30 T vfs_read\n40 T kmalloc\n");
  for (const char* name : {"read", "sys_read"}) {
    EXPECT_EQ(table.Suggest(name),
              "; did you mean __x64_sys_read (the system call) or vfs_read or libc:read (in the C "
              "library)?");
  }
  EXPECT_EQ(table.Suggest("malloc"), "; did you mean libc:malloc (in the C library)?");
  EXPECT_EQ(table.Suggest("vfs_raed"), "; did you mean vfs_read?");
}

TEST(KernelSymbols, ANameResolvesToTrueEntries) {
  const KernelSymbols table = KernelSymbols::Parse(kKallsyms, kModules);
  const KernelFunctionMatches f = table.FindFunctions("f");
  EXPECT_THAT(f.functions, ElementsAre(Named("f.isra.0")));
  EXPECT_THAT(f.skipped, ElementsAre(Field(&SkippedFunction::name, "f.isra.0.cold")));
  EXPECT_THAT(table.FindFunctions("*f").functions, ElementsAre(Named("f.isra.0")));
  EXPECT_EQ(table.FindFunctions("*f").skipped.size(), 2);
  EXPECT_EQ(table.FindFunctions("twice").functions.size(), 3);
  EXPECT_EQ(table.FindFunctions("twice", "vmlinux").functions.size(), 2);
  EXPECT_EQ(table.FindFunctions("tw?ce", "ext*").functions.size(), 1);
  EXPECT_THAT(table.FindFunctions("f_data").functions, IsEmpty());
  EXPECT_THAT(table.Suggest("ext4_lats"), testing::HasSubstr("ext4_last"));
}

TEST(KernelSymbols, WhatTheKernelPrintsIsRead) {
  const KernelSymbol symbol = ParsePrintedSymbol("f.isra.0+0x10/0x50 [ext4]", 0x1010).value();
  EXPECT_EQ(std::tuple(symbol.address, symbol.size, symbol.name, symbol.module),
            std::tuple(0x1000, 0x50, "f.isra.0", "ext4"));
  EXPECT_EQ(ParsePrintedSymbol("f+0x0/0x8", 0x1000)->module, "");
  for (const char* text :
       {"", "0xffff888000001000", "f+0x8/0x8", "f+0x2000/0x3000", "f+/", "f/+"}) {
    EXPECT_EQ(ParsePrintedSymbol(text, 0x1000), std::nullopt) << text;
  }
}

TEST(BinarySearchPath, ALibraryIsNamedWithOrWithoutItsVersion) {
  for (const char* name : {"libc", "libc.so", "libc.so.6"}) {
    EXPECT_TRUE(NamesBinary(name, "/lib/libc.so.6")) << name;
  }
  EXPECT_TRUE(NamesBinary("libc", "/lib/libc-2.31.so"));
  EXPECT_TRUE(NamesBinary("libz.so.1", "/lib/libz.so.1.2.13"));
  for (const char* path : {"/lib/libcap.so.2", "/lib/libc-client.so", "/libc/a", "libc.a", ""}) {
    EXPECT_FALSE(NamesBinary("libc", path)) << path;
  }
}

std::string SiteReply(const UnwindRule& rule, const AddressName& name) {
  WireWriter reply;
  WriteSite(reply, {.rule = rule, .rule_in_call = rule, .traits = {.is_inferred = true}}, name);
  return reply.bytes();
}

TEST(SiteCache, KeepsWhatTheHelperSaidWithinItsLimits) {
  UnwindRule rule = RuleAtEntry(kX86_64);
  rule.saved.push_back({6, RuleValue::At(RuleValue::kFrameAddress, -16)});
  AddressName name{.locations{100, {.function = "inlined"}}, .function_offset = 7};
  name.locations.push_back({.function = std::string(100'000, 'x'), .file = "a.c", .line = 3});
  SiteCache cache;
  const uint64_t offsets[] = {42};
  ASSERT_TRUE(cache.Add(offsets, SiteReply(rule, name)).ok());
  EXPECT_EQ(cache.RuleOf(*cache.Find(42)), rule);
  const auto chain = cache.LocationsOf(*cache.Find(42));
  EXPECT_EQ(chain.size(), 64);
  EXPECT_EQ(cache.FunctionOf(*cache.Find(42)).size(), 4096);
  EXPECT_EQ(chain.back().line, 3);
}

TEST(SiteCache, ADamagedReplyIsRefusedOrIsHarmless) {
  const std::string reply =
      SiteReply(RuleAtEntry(kArm64), {.locations = {{"f()", "_Z1fv", "f.cc", 9}}});
  const uint64_t offsets[] = {1};
  for (size_t size = 0; size < reply.size(); ++size) {
    EXPECT_FALSE(SiteCache().Add(offsets, reply.substr(0, size)).ok()) << size;
  }
  EXPECT_FALSE(SiteCache().Add(offsets, reply + reply).ok());
  std::mt19937 random(7);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string damaged = reply;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    SiteCache cache;
    if (!cache.Add(offsets, damaged).ok()) continue;
    EXPECT_LE(cache.RuleOf(*cache.Find(1)).kind, UnwindRule::kSignal);
    EXPECT_LT(cache.FunctionOf(*cache.Find(1)).size(), reply.size());
  }
}

TEST(SiteCache, LinesComeLaterAndOutlastSerializing) {
  SiteCache cache;
  const uint64_t offsets[] = {1, 2};
  const std::string reply = SiteReply(RuleAtEntry(kArm64), {.locations = {{"f()"}}});
  ASSERT_TRUE(cache.Add(offsets, reply + reply).ok());
  WireWriter name;
  Write(name, AddressName{{{"g()", "_Z1gv", "g.h", 2}, {"f()", "", "f.cc", 9}}, 4});
  EXPECT_FALSE(cache.AddLines(offsets, "").ok());
  EXPECT_EQ(cache.AddLines(offsets, WireWriter().Text(name.bytes()).bytes()).value_or(0), 1);

  const std::string bytes = cache.Serialize();
  SiteCache parsed = SiteCache::Parse(bytes).value();
  const Site& site = *parsed.Find(1);
  EXPECT_EQ(parsed.RuleOf(site), RuleAtEntry(kArm64));
  EXPECT_EQ(parsed.TextOf(parsed.LocationsOf(site).front().file), "g.h");
  EXPECT_EQ(parsed.FunctionOf(site), "f()");
  EXPECT_EQ(site.function_offset, 4);
  EXPECT_EQ(site.lines, Site::kKnown);
  EXPECT_EQ(parsed.Find(2)->lines, Site::kLacking);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(SiteCache::Parse(bytes.substr(0, size)).ok()) << size;
  }
}

}  // namespace
}  // namespace tracerd
