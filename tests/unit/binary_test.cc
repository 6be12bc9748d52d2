#include "lib/binary/binary.h"

#include <gelf.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/binary/code_site.h"
#include "lib/binary/debug_files.h"
#include "lib/binary/demangle.h"
#include "lib/binary/jit_map.h"
#include "lib/binary/unwind_rule.h"
#include "lib/binary/usdt.h"
#include "tests/rig/rig.h"

namespace tracerd {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;
using Names = std::vector<std::string>;

std::unique_ptr<Binary> OpenBinary(const std::string& path, const Names& debug_directories = {}) {
  return Binary::Open(path, debug_directories).value();
}

Names Found(Binary& binary, std::string_view pattern) {
  Names names;
  for (const FunctionInfo& function : binary.FindFunctions(pattern).functions) {
    names.push_back(function.name);
  }
  return names;
}

TEST(Demangle, EachSchemeIsDecodedAsItsOwn) {
  for (const auto& [symbol, name] : std::vector<std::pair<std::string, std::string>>{
           {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
           {"_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE.llvm.123",
            "core::ptr::drop_in_place<u8>"},
           {"_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"},
           {"_ZN12_GLOBAL__N_14workEi", "(anonymous namespace)::work(int)"},
           {"_ZN3foo3barEv.cold", "foo::bar().cold"},
           {"_ZN3foo3barEv.isra.0.llvm.987654321", "foo::bar().isra.0"},
           {"parse.llvm.42", "parse"},
           {"parse.part.0.cold", "parse.part.0.cold"},
           {"main.glob..func1.2", "main.glob..func1.2"},
           {"_Znot mangled", "_Znot mangled"},
           {"i", "i"},
           {"", ""}}) {
    EXPECT_EQ(Demangle(symbol), name);
  }
  EXPECT_EQ(DemangleBare("_ZN3foo3barIiEEvT_.cold"), "foo::bar<int>");
  EXPECT_TRUE(IsFunctionFragment("f.isra.0.cold.1"));
  EXPECT_FALSE(IsFunctionFragment("main.coldStart"));
}

TEST(Binary, FindsFunctionsByEveryFormOfTheirNames) {
  const auto binary = OpenBinary(rig::Workload("named_functions"));
  const auto both = UnorderedElementsAre("shop::Cart::Add(int)", "shop::Cart::Add(char const*)");
  EXPECT_THAT(Found(*binary, "shop::Cart::Add"), both);
  EXPECT_THAT(Found(*binary, "shop::Cart::*"), both);
  EXPECT_THAT(Found(*binary, "_ZN4shop4Cart3AddEi"), ElementsAre("shop::Cart::Add(int)"));
  EXPECT_THAT(Found(*binary, "shop::Cart::Add(char const*)"), testing::SizeIs(1));
  EXPECT_THAT(Found(*binary, "shop::Twice"), ElementsAre("int shop::Twice<int>(int)"));
  EXPECT_THAT(Found(*binary, "shop::Hidden"), testing::SizeIs(1));
  EXPECT_THAT(binary->FindFunctions("Add").nearest, ElementsAre("shop::Cart::Add"));
  EXPECT_THAT(binary->FindFunctions("chekced").nearest, ElementsAre("checked"));
  EXPECT_THAT(Found(*binary, "puts"), IsEmpty());
}

TEST(Binary, AColdPartIsNoEntry) {
  SKIP_UNLESS(&HostArchitecture() == &kX86_64, "gcc splits functions only on x86-64");
  const FunctionMatches matches =
      OpenBinary(rig::Workload("named_functions"))->FindFunctions("checked");
  ASSERT_EQ(matches.functions.size(), 1);
  ASSERT_EQ(matches.fragments.size(), 1);
  EXPECT_EQ(matches.fragments[0].name, "checked.cold");
  EXPECT_EQ(matches.skipped.size(), 1);
}

TEST(Binary, UnwindingByDebugFrameExpandsNoOtherDwarf) {
  const std::string program = rig::Workload("stack_shapes_debug_frame");
  const uint64_t middle = OpenBinary(program)->AddressOfSymbol("middle").value();
  const auto binary = OpenBinary(program);
  const auto is_compressed = [&binary] {
    GElf_Shdr header{};
    gelf_getshdr(
        elf_getscn(binary->elf().handle(), binary->elf().FindSection(".debug_info")->index),
        &header);
    return (header.sh_flags & SHF_COMPRESSED) != 0;
  };
  const UnwindRule rule = binary->RuleAt(middle + 4);
  EXPECT_EQ(rule.kind, UnwindRule::kCall);
  EXPECT_TRUE(is_compressed());
  EXPECT_NE(binary->Name(middle).locations.at(0).line, 0);
  EXPECT_FALSE(is_compressed());

  const auto named_first = OpenBinary(program);
  named_first->Name(middle);
  EXPECT_EQ(named_first->RuleAt(middle + 4), rule);
}

class EveryLinker : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Binary, EveryLinker,
                         testing::Values("stack_shapes", "stack_shapes_exported",
                                         "stack_shapes_lld", "stack_shapes_lld_fixed",
                                         "stack_shapes_mold", "stack_shapes_mold_fixed",
                                         "stack_shapes_debug_frame"),
                         [](const auto& info) { return info.param; });

TEST_P(EveryLinker, OffsetsAgreeWithObjdump) {
  const std::string path = rig::Workload(GetParam());
  const FunctionInfo leaf = OpenBinary(path)->FindFunctions("leaf").functions.at(0);
  EXPECT_THAT(
      rig::OutputOf({"objdump", "-F", "--disassemble=leaf", path}),
      HasSubstr(fmt::format("{:x} <leaf> (File Offset: {:#x})", leaf.address, leaf.file_offset)));
}

TEST_P(EveryLinker, LinesAndInlinedCallsAgreeWithLlvm) {
  SKIP_WITHOUT_PROGRAM("llvm-symbolizer");
  const std::string path = rig::Workload(GetParam());
  const auto binary = OpenBinary(path);
  rig::Args command = {"llvm-symbolizer", "--output-style=JSON", "--obj=" + path};
  std::vector<Names> ours;
  for (const char* name : {"leaf", "main", "read_clock"}) {
    const FunctionInfo function = binary->FindFunctions(name).functions.at(0);
    for (uint64_t at = function.address; at < function.address + function.size; at += 3) {
      command.push_back(fmt::format("{:#x}", at));
      Names& chain = ours.emplace_back();
      for (const SourceLocation& location : binary->Name(at).locations) {
        chain.push_back(fmt::format("{}:{}", location.function, location.line));
      }
    }
  }
  const rig::Json theirs = rig::Json::parse(rig::OutputOf(command));
  ASSERT_EQ(theirs.size(), ours.size());
  for (size_t i = 0; i < ours.size(); ++i) {
    Names chain;
    for (const rig::Json& location : theirs[i]["Symbol"]) {
      chain.push_back(fmt::format("{}:{}", location["FunctionName"].get<std::string>(),
                                  location["Line"].get<int>()));
    }
    ASSERT_EQ(ours[i], chain) << theirs[i]["Address"];
  }
}

TEST_P(EveryLinker, PltStubsAreNamedAndCanBeUnwound) {
  const auto binary = OpenBinary(rig::Workload(GetParam()));
  const ElfSection& plt = *binary->elf().FindSection(".plt");
  std::set<std::string> names;
  for (uint64_t at = plt.address; plt.Holds(at); at += 16) {
    if (const auto stub = binary->FunctionAt(at)) names.insert(stub->name);
    EXPECT_EQ(binary->RuleAt(at).kind, UnwindRule::kCall);
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"clock_gettime@plt", "raise@plt", "dlopen@plt"}));
}

// Going down, no address is in a range that is already known.
TEST_P(EveryLinker, ARuleDoesNotDependOnWhatWasAskedBefore) {
  const auto upwards = OpenBinary(rig::Workload(GetParam()));
  const auto downwards = OpenBinary(rig::Workload(GetParam()));
  for (const char* name : {".plt", ".text"}) {
    const ElfSection& code = *upwards->elf().FindSection(name);
    std::vector<UnwindRule> rules;
    for (size_t at = 0; at < code.size; ++at) rules.push_back(upwards->RuleAt(code.address + at));
    for (size_t at = code.size; at-- > 0;) {
      ASSERT_EQ(downwards->RuleAt(code.address + at), rules[at]) << name << "+" << at;
    }
  }
}

TEST_P(EveryLinker, InitHasAFrameBetweenItsFirstAndLastInstructions) {
  SKIP_UNLESS(&HostArchitecture() == &kX86_64, "on arm64 it keeps a frame pointer");
  const auto binary = OpenBinary(rig::Workload(GetParam()));
  const ElfSection& init = *binary->elf().FindSection(".init");
  EXPECT_EQ(binary->RuleAt(init.address), RuleAtEntry(kX86_64));
  EXPECT_EQ(binary->RuleAt(init.address + init.size - 5).frame_address, RuleValue::Of(7, 16));
  EXPECT_EQ(binary->RuleAt(init.address + init.size - 1), RuleAtEntry(kX86_64));
}

TEST_P(EveryLinker, UsdtProbesLieInTheirFunction) {
  const auto binary = OpenBinary(rig::Workload(GetParam()));
  const std::vector<UsdtProbe> probes = FindUsdtProbes(binary->elf());
  ASSERT_EQ(probes.size(), 1);
  EXPECT_EQ(probes[0].provider + ":" + probes[0].name, "shapes:outer");
  EXPECT_THAT(probes[0].arguments, testing::StartsWith("-8@"));
  EXPECT_EQ(binary->FunctionAt(*binary->elf().layout().AddressOf(probes[0].file_offset))->name,
            "outer");
}

// Built for arm64 whatever the host, with signed return addresses.
TEST(Binary, ReadsArm64Code) {
  const auto binary = OpenBinary(rig::Workload("arm64_library"));
  const FunctionInfo caller = binary->FindFunctions("caller").functions.at(0);
  EXPECT_EQ(binary->RuleAt(caller.address).return_address, RuleValue::Of(30, 0));
  const UnwindRule in_body = binary->RuleAt(caller.address + caller.size / 8 * 4);
  EXPECT_EQ(in_body.frame_address, RuleValue::Of(29, 16));
  EXPECT_EQ(in_body.return_address, RuleValue::At(RuleValue::kFrameAddress, -8));
  EXPECT_THAT(in_body.saved,
              ElementsAre(SavedRegister{29, RuleValue::At(RuleValue::kFrameAddress, -16)}));

  const ElfSection& plt = *binary->elf().FindSection(".plt");
  std::set<std::string> stubs;
  for (uint64_t at = plt.address; plt.Holds(at); at += 4) {
    if (const auto stub = binary->FunctionAt(at)) stubs.insert(stub->name);
  }
  EXPECT_THAT(stubs, ElementsAre("imported@plt"));

  const uint64_t trampoline = *binary->AddressOfSymbol("return_from_signal");
  for (const uint64_t at : {trampoline - 1, trampoline, trampoline + 4}) {
    EXPECT_EQ(binary->RuleAt(at).kind, UnwindRule::kSignal);
  }
}

TEST(Binary, AStrippedGoProgramHasTheNamesOfItsSymbols) {
  SKIP_WITHOUT_PROGRAM("go");
  const std::string tools(Trim(rig::OutputOf({"go", "env", "GOTOOLDIR"})));
  const auto stripped = OpenBinary(tools + "/buildid");
  EXPECT_TRUE(stripped->is_go());
  const FunctionInfo main = stripped->FindFunctions("main.main").functions.at(0);
  const rig::Outcome theirs =
      rig::RunProgram({tools + "/addr2line", tools + "/buildid"},
                      {.input = fmt::format("{:x}\n{:x}\n", main.address - 1, main.address)});
  EXPECT_NE(Lines(theirs.out).at(0), "main.main");
  EXPECT_EQ(Lines(theirs.out).at(2), "main.main");
}

TEST(Binary, GoIsUnwoundWithoutReadingItsSymbols) {
  const auto named = OpenBinary(rig::Workload("probed_go"));
  const auto unwound = OpenBinary(rig::Workload("probed_go"));
  const auto site_in = [&](std::string_view symbol) {
    const uint64_t start = named->AddressOfSymbol(symbol).value();
    EXPECT_EQ(unwound->IndexedFunctionStart(start + 1), start) << symbol;
    return unwound->SiteAt(unwound->FrameAddressFor(start));
  };
  EXPECT_EQ(site_in("main.descend").rule.kind, UnwindRule::kCall);
  EXPECT_EQ(site_in("runtime.goexit.abi0").rule.kind, UnwindRule::kOutermost);
  EXPECT_TRUE(site_in("runtime.systemstack.abi0").traits.switches_stack);
  const uint64_t mark = named->AddressOfSymbol("runtime.systemstack_switch.abi0").value();
  EXPECT_EQ(unwound->FrameAddressFor(mark - 1), mark);

  // Any Go program has a thousand symbols, so reading them shows.
  const size_t bytes_before = unwound->memory_bytes();
  EXPECT_TRUE(unwound->FunctionAt(mark));
  EXPECT_GT(unwound->memory_bytes(), bytes_before + 16 * kKiB);
}

class DebugFiles : public testing::Test {
 protected:
  DebugFiles() { rig::OutputOf({"strip", "-o", stripped_, whole_}); }

  std::string KeepDebug(const std::string& from, std::string_view name, const char* how = "zlib") {
    const std::string path = temp_.Write(name, "");
    rig::OutputOf({"objcopy", "--only-keep-debug", fmt::format("--compress-debug-sections={}", how),
                   from, path});
    return path;
  }
  std::string ByBuildId() {
    const std::string hex = HexBytes(OpenBinary(whole_)->elf().build_id());
    return fmt::format("debug/.build-id/{}/{}.debug", hex.substr(0, 2), hex.substr(2));
  }
  std::unique_ptr<Binary> Stripped() { return OpenBinary(stripped_, {temp_.Path("debug")}); }

  rig::TempDir temp_;
  const std::string whole_ = rig::Workload("stack_shapes_exported");
  const std::string stripped_ = temp_.Path("stripped");
  const uint64_t middle_ = *OpenBinary(whole_)->AddressOfSymbol("middle");
};

TEST_F(DebugFiles, WithoutThemALocalFunctionHasAStartAndNoName) {
  const AddressName name = Stripped()->Name(middle_ + 4);
  EXPECT_THAT(name.locations, IsEmpty());
  EXPECT_EQ(name.function_offset, 4);
}

TEST_F(DebugFiles, AreFoundByBuildIdInAnyCompression) {
  for (const char* compression : {"none", "zlib", "zlib-gnu", "zstd"}) {
    KeepDebug(whole_, ByBuildId(), compression);
    const SourceLocation location = Stripped()->Name(middle_).locations.at(0);
    EXPECT_EQ(location.function, "middle");
    EXPECT_THAT(location.file, EndsWith("/tests/workloads/stack_shapes.c")) << compression;
  }
}

TEST_F(DebugFiles, WithoutABuildIdTheLinksChecksumDecides) {
  const std::string debug = KeepDebug(whole_, ".debug/stripped.dbg");
  rig::OutputOf({"objcopy", "-R", ".note.gnu.build-id", "--add-gnu-debuglink=" + debug, stripped_});
  EXPECT_EQ(Stripped()->Name(middle_).locations.at(0).function, "middle");
  KeepDebug(rig::Workload("stack_shapes"), ".debug/stripped.dbg");
  EXPECT_THAT(Stripped()->Name(middle_).locations, IsEmpty());
  EXPECT_THAT(Stripped()->notes(), ElementsAre(HasSubstr("stale")));
}

TEST_F(DebugFiles, ASupplementFromDwzNamesInlinedCalls) {
  SKIP_WITHOUT_PROGRAM("dwz");
  const std::string debug = KeepDebug(whole_, ByBuildId(), "none");
  rig::OutputOf({"dwz", "-m", temp_.Path("shared.debug"), debug, temp_.Copy(debug, "twin")});
  ASSERT_FALSE(OpenBinary(debug)->elf().SectionBytes(".gnu_debugaltlink").empty());
  const auto binary = Stripped();
  EXPECT_EQ(binary->WantedDebugFile(), std::nullopt);
  const FunctionInfo leaf = binary->FindFunctions("leaf").functions.at(0);
  std::set<std::string> innermost;
  for (uint64_t offset = 0; offset < leaf.size; ++offset) {
    innermost.emplace(binary->Name(leaf.address + offset).locations.at(0).function);
  }
  EXPECT_THAT(innermost, ElementsAre("churn", "leaf"));
}

TEST(DebugFileCandidates, ADebugLinkIsOnlyAName) {
  EXPECT_THAT(DebugFileCandidates({.link = "../../etc/shadow"}, "/bin/a", {"/d"}), IsEmpty());
  EXPECT_THAT(DebugFileCandidates({.build_id = "\x12\x34", .link = "a"}, "/bin/a", {"/d"}),
              ElementsAre("/d/.build-id/12/34.debug", "/bin/.debug/a", "/d/bin/a", "/d/a"));
}

TEST(Binary, WhatIsNoElfFileIsRefusedWithoutBlocking) {
  const rig::TempDir temp;
  ASSERT_EQ(mkfifo(temp.Path("fifo").c_str(), 0600), 0);
  for (const std::string& path : {temp.Path("fifo"), temp.Path("missing"), temp.path(),
                                  temp.Write("empty", ""), temp.Write("script", "#!/bin/sh\n")}) {
    EXPECT_THAT(MessageOf(Binary::Open(path, {}).status()), HasSubstr(path));
  }
}

TEST(JitMap, LaterLinesReplaceWhatTheyOverlap) {
  const std::string text =
      "1000 100 first one\n0x2000 0x10 second\r\nnonsense\nffffffffffffffff 2 wraps\n"
      "1080 10 newer\n3000 10 unfinis";
  for (size_t cut = 0; cut <= text.size(); ++cut) {
    JitMap map;
    map.Append(text.substr(0, cut));
    map.Append(text.substr(cut));
    EXPECT_THAT(map.Name(0x1000).locations, IsEmpty());
    EXPECT_EQ(map.Name(0x1084).locations.at(0).function, "newer");
    EXPECT_EQ(map.Name(0x1084).function_offset, 4);
    EXPECT_EQ(map.Name(0x200f).locations.at(0).function, "second");
    EXPECT_THAT(map.Name(0x2010).locations, IsEmpty());
    EXPECT_THAT(map.Name(0x3000).locations, IsEmpty());
  }
}

}  // namespace
}  // namespace tracerd
