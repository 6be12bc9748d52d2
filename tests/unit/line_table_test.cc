#include "lib/binary/line_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <filesystem>
#include <random>
#include <set>

#include "lib/binary/dwarf_data.h"
#include "tests/rig/rig.h"

namespace tracerd {
namespace {

constexpr char kSource[] = R"(
#include <stdlib.h>
#define TEN(x) x x x x x x x x x x
volatile int sink;
static inline int twice(int n) { return atoi("2") * n; }
void unused(void) { sink = twice(sink); }
int main(void) {
  TEN(TEN(sink = twice(sink);))
#line 70000 "folder/other.c"
  return sink;
})";

class EveryDwarf : public testing::TestWithParam<rig::Args> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_PROGRAM(GetParam().front());
    ASSERT_TRUE(WriteFile(temp_.Path("a.c"), kSource).ok());
    rig::Args compile = GetParam();
    compile.insert(compile.end(), {"-O2", "-ffunction-sections", "-Wl,--gc-sections", "-o",
                                   temp_.Path("a"), temp_.Path("a.c")});
    rig::OutputOf(compile);
    file_ = ElfFile::OpenPath(temp_.Path("a")).value();
    dwarf_.emplace(*file_, nullptr);
    Dwarf_CU* first = nullptr;
    ASSERT_EQ(dwarf_get_units(dwarf_->handle(), nullptr, &first, nullptr, nullptr, &unit_, nullptr),
              0);
    sections_ = {dwarf_->Section("line"), dwarf_->Section("line_str"), dwarf_->Section("str")};
  }

  rig::TempDir temp_;
  std::unique_ptr<ElfFile> file_;
  std::optional<DwarfData> dwarf_;
  Dwarf_Die unit_{};
  LineTable::Sections sections_;
};

INSTANTIATE_TEST_SUITE_P(LineTable, EveryDwarf,
                         testing::Values(rig::Args{"gcc", "-gdwarf-2"},
                                         rig::Args{"gcc", "-gdwarf-4", "-gz=zlib-gnu"},
                                         rig::Args{"gcc", "-gdwarf-5", "-gz"},
                                         rig::Args{"clang-22", "-gdwarf-5", "-gdwarf64"}));

TEST_P(EveryDwarf, EachAddressHasTheLineThatLibdwGives) {
  Dwarf_Attribute value;
  const char* directory = dwarf_formstring(dwarf_attr(&unit_, DW_AT_comp_dir, &value));
  const LineTable table(sections_, 0, directory);
  const ElfSection& text = *file_->FindSection(".text");
  std::set<int> lines;
  for (uint64_t at = text.address; at <= text.address + text.size; ++at) {
    Dwarf_Line* theirs = dwarf_getsrc_die(&unit_, at);
    const std::optional<LineTable::Line> ours = table.Find(at);
    ASSERT_EQ(ours.has_value(), theirs != nullptr) << at;
    if (!ours) continue;
    int line = 0;
    dwarf_lineno(theirs, &line);
    lines.insert(line);
    ASSERT_EQ(ours->number, line) << at;
    const auto path = std::filesystem::path(directory) / dwarf_linesrc(theirs, nullptr, nullptr);
    ASSERT_EQ(table.PathOf(ours->file), path.lexically_normal().string()) << at;
  }
  EXPECT_THAT(lines, testing::IsSupersetOf({8, 70000}));
  EXPECT_FALSE(table.Find(0)) << "the discarded function has a line";
}

TEST_P(EveryDwarf, ADamagedTableTakesNoMoreMemoryThanItsSizeAllows) {
  std::mt19937 random(1);
  const std::string whole(sections_.lines);
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = whole;
    damaged[random() % std::min<size_t>(damaged.size(), trial % 2 ? 100 : SIZE_MAX)] =
        static_cast<char>(random());
    sections_.lines = damaged;
    const LineTable table(sections_, 0, "/");
    if (const auto line = table.Find(file_->entry() - 8)) table.PathOf(line->file);
    ASSERT_LT(table.memory_bytes(), 64 * whole.size());
  }
}

}  // namespace
}  // namespace tracerd
