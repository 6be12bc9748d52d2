#include "lib/tracefmt/print_plan.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "lib/stream/schema.h"
#include "tests/support/event_story.h"

namespace tracerd {
namespace {

using namespace std::string_literals;
using Values = std::vector<EventStory::Value>;

class PlanLines : public Consumer {
 public:
  void OnRows(const Rows& rows) override {
    PrintPlan plan(rows.schema, {.kernel = rows.segment.stream().header.host().kernel()});
    for (size_t row = rows.begin; row < rows.end; ++row) {
      Output out;
      plan.Write(out, {rows, row});
      lines.emplace_back(out.contents());
    }
  }
  std::vector<std::string> lines;
};

std::vector<std::string> LinesOf(EventStory& story) {
  PlanLines consumer;
  story.Play(consumer);
  return consumer.lines;
}

std::string Named(std::string_view name, std::string_view fields, std::string_view format,
                  const Values& values, const char* kernel = "6.12.0") {
  EventStory story;
  story.header().mutable_host()->set_kernel(kernel);
  story.builder().AddKernelSymbol(0xffff1000, 0x40, "vfs_read", "");
  story.builder().AddKernelSymbol(0xffff1040, 0x20, "ovl_open", "overlay");
  story.builder().AddKernelString(0xffff2000, "Start RCU core");
  const auto event = story.Declare(name, fields, format, [](v1::Schema& schema) {
    SetProperty(schema.mutable_properties(), "constant.KNOWN", "2");
    SetProperty(schema.mutable_properties(), "constant.HZ", "250");
  });
  story.Add(event, {}, values);
  return LinesOf(story).at(0);
}

std::string Printed(std::string_view fields, std::string_view format, const Values& values) {
  return Named("a:b", fields, format, values).substr(strlen("b: "));
}

TEST(PrintPlan, IntegersAgreeWithPrintf) {
  std::mt19937_64 random(1);
  for (const char* conversion : {"%d", "%u", "%x", "%hhd", "%hu", "%5d", "%-5u", "%08x", "%+d",
                                 "%.3d", "%X", "%o", "%ld", "%lu", "%lx", "%016lx", "%020ld"}) {
    EventStory story;
    const auto event = story.Declare("a:b", "long x", fmt::format("\"{}|\", REC->x", conversion));
    std::vector<std::string> expected;
    for (int i = 0; i < 400; ++i) {
      uint64_t value = i < 60 ? std::pow(10.0L, i / 3) + i % 3 - 1 : random() >> random() % 64;
      if (i >= 60 && i % 2 == 0) value = -value;
      if (i == 399) value = INT64_MIN;
      story.Add(event, {}, {value});
      char text[64];
      strchr(conversion, 'l') ? snprintf(text, sizeof text, conversion, value)
                              : snprintf(text, sizeof text, conversion, static_cast<int>(value));
      expected.push_back(fmt::format("b: {}|", text));
    }
    EXPECT_EQ(LinesOf(story), expected) << conversion;
  }
}

TEST(PrintPlan, PrintfIsTheKernels) {
  EXPECT_EQ(Printed("int x", R"("%#x %#o %#06x %Lu%%", REC->x, REC->x, 255, 3ULL)", {0}),
            "0x0 0 0x00ff 3%");
  EXPECT_EQ(Printed("char s[8]; int n", R"("[%.*s] [%*s] [%-4s] %c", REC->n, REC->s, 5, REC->s,
                                          "a" "b", REC->n ? 'y' : 'n')",
                    {"abc", 2}),
            "[ab] [  abc] [ab  ] y");
}

// The compiler that builds this test is the oracle.
#define EXPECT_AS_IN_C(expression)                                                               \
  EXPECT_EQ(Printed("int i; unsigned int u; long l; u8 b",                                       \
                    "\"%lld\", (long long)(" #expression ")", {REC->i, REC->u, REC->l, REC->b}), \
            std::to_string(static_cast<long long>(expression)))

TEST(PrintPlan, ExpressionsFollowC) {
  const struct {
    int i = -7;
    unsigned u = 0xfffffff0;
    long l = -(1L << 40);
    uint8_t b = 200;
  } record, *REC = &record;
  EXPECT_AS_IN_C(REC->i / 2 + REC->i % 4 * 3 - -1);
  EXPECT_AS_IN_C(REC->i + REC->u);
  EXPECT_AS_IN_C(REC->l + REC->u);
  EXPECT_AS_IN_C((REC->i >> 1) ^ (REC->u >> 4));
  EXPECT_AS_IN_C(~REC->b);
  EXPECT_AS_IN_C(~REC->u);
  EXPECT_AS_IN_C(-REC->u);
  EXPECT_AS_IN_C((signed char)REC->b + (unsigned short)REC->i + (bool)REC->l);
  EXPECT_AS_IN_C(REC->b << 8 | 010 | 0x80000000);
  EXPECT_AS_IN_C(REC->i < 0 ? REC->u > 5 ? REC->i : 1U : 2U);
  EXPECT_AS_IN_C(!REC->l || ((REC)->b >= 200 && REC->i <= -7));
  EXPECT_AS_IN_C((unsigned long)REC->i >= (unsigned long)-4095);
  EXPECT_AS_IN_C(-2147483648 + sizeof(REC->b) + sizeof(unsigned long) + 'a');
  EXPECT_AS_IN_C(({
    int x = REC->i;
    long y = 3;
    x < y ? x : y;
  }));
  EXPECT_AS_IN_C(__builtin_bswap32(REC->u));
}

TEST(PrintPlan, Helpers) {
  constexpr auto kFlags =
      R"("%s", __print_flags(REC->x, "|", {3, "BOTH"}, {1, "A"}, {(1UL << KNOWN), "C"}, {0, 0}))";
  EXPECT_EQ(Printed("int x", kFlags, {7}), "BOTH|C");
  EXPECT_EQ(Printed("int x", kFlags, {0x11}), "A|0x10");
  EXPECT_EQ(Printed("int x", kFlags, {0}), "");
  constexpr auto kSymbolic = R"("%-4s|", __print_symbolic(REC->x, {-1, "NO"}, {KNOWN, "TWO"}))";
  EXPECT_EQ(Printed("int x", kSymbolic, {-1}), "NO  |");
  EXPECT_EQ(Printed("int x", kSymbolic, {2}), "TWO |");
  EXPECT_EQ(Printed("int x", kSymbolic, {12}), "0xc |");
  EXPECT_EQ(Printed("u8 a[4]", R"("%s %s %s %*phD %d", __print_hex(REC->a, 3),
                    __print_hex_str(REC->a + 1, 9), __print_array(REC->a, 2, sizeof(u16)),
                    2, &REC->a[2], REC->a[3])",
                    {"\x01\x00\xab\xff"s}),
            "01 00 ab 00abff {0x1,0xffab} ab-ff 255");
  EXPECT_EQ(Printed("__data_loc unsigned long[] m",
                    R"("%s %*pbl", __get_cpumask(m), 64, __get_dynamic_array(m))",
                    {"\x0d\0\0\0\x01\0\0\0"s}),
            "00000001,0000000d 0,2-3,32");
  EXPECT_EQ(Printed("long j", R"("%u", jiffies_to_msecs(REC->j))", {3}), "12");
}

TEST(PrintPlan, ReadsTheFieldsThatEveryRecordHas) {
  EXPECT_EQ(Printed("int flags", R"("%d %d %d", REC->ent.pid, REC->common_flags, REC->flags)", {5}),
            "7 0 5");
}

TEST(PrintPlan, Pointers) {
  EXPECT_EQ(Printed("void * a; void * b", R"("%p %ps %pS %pS %pB %ps", REC->a, REC->a, REC->a,
                    REC->b, REC->b, (void *)16)",
                    {0xffff1004, 0xffff1040}),
            "00000000ffff1004 vfs_read vfs_read+0x4/0x40 ovl_open+0x0/0x20 [overlay] "
            "vfs_read+0x40/0x40 0x10");
  EXPECT_EQ(Printed("const char * s", R"("%s", REC->s)", {0xffff2000}), "Start RCU core");
  EXPECT_EQ(Printed("const char * s", R"("%s %pe", REC->s, (void *)-2L)", {0}), "(null) -ENOENT");
  EXPECT_EQ(Printed("u32 ip", R"("%pI4 %pi4", &REC->ip, &REC->ip)", {0x0100007f}),
            "127.0.0.1 127.000.000.001");
  EXPECT_EQ(Printed("u8 a[16]", R"("%pM %pU %pUL %pISpc", REC->a, REC->a, REC->a, REC->a)",
                    {"\x02\x00\x00\x50\x0a\x00\x00\x01\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f"s}),
            "02:00:00:50:0a:00 02000050-0a00-0001-0809-0a0b0c0d0e0f "
            "50000002-000A-0100-0809-0A0B0C0D0E0F 10.0.0.1:80");
  for (const char* address :
       {"::", "::1", "1::", "::ffff:1.2.3.4", "1:0:0:2::3", "1:0:2:3:4:5:6:7"}) {
    std::string bytes(16, 0);
    ASSERT_EQ(inet_pton(AF_INET6, address, bytes.data()), 1);
    EXPECT_EQ(Printed("u8 a[16]", R"("%pI6c", REC->a)", {bytes}), address);
  }
  EXPECT_EQ(Printed("long pfn", R"("%p", (struct page *)vmemmap_base + REC->pfn)", {1}),
            "(____ptrval____)");
}

TEST(PrintPlan, WhatCannotBeCompiledIsPlainFieldsAndNeverAWrongName) {
  for (const char* format :
       {R"("%s", __print_symbolic(REC->x, {UNKNOWN, "WRONG"}, {1, "ONE"}))",
        R"("%s", helper(REC->x))", R"("%lu", jiffies - REC->x)", R"("%pd", REC->x)",
        R"("%d %d", REC->x)", R"("%d", REC->y)", R"("%d", (REC->x)", R"("%)", ""}) {
    EXPECT_EQ(Printed("int x; char s[4]; u8 a[2]", format, {0, "hi", "\1\2"}), "x=0 s=hi a={1,2}")
        << format;
  }
}

TEST(PrintPlan, ValuesCannotBreakALineOrATerminal) {
  EXPECT_EQ(Printed("__data_loc char[] s", R"("%s\tend", __get_str(s))", {"a\n\x1b[2J\xff é"}),
            "a\\x0a\\x1b[2J\\xff é\tend");
  const std::string path(300'000, 'p');
  EXPECT_EQ(Printed("__data_loc char[] s", R"("%s %s.", __get_str(s), __get_str(s))", {path}),
            path + " " + path + ".");
}

TEST(PrintPlan, SystemCallsAreInTheStyleOfTheirKernel) {
  constexpr auto kFields = "int __syscall_nr; unsigned long fd; off_t offset";
  EXPECT_EQ(Named("syscalls:sys_enter_lseek", kFields, "\"\"", {8, 3, 255}, "6.1.0-9"),
            "sys_lseek(fd: 3, offset: ff)");
  EXPECT_EQ(Named("syscalls:sys_enter_lseek", kFields, "\"\"", {8, 3, 255}, "7.0.1"),
            "sys_lseek(fd: 3, offset: 0xff)");
  EXPECT_EQ(Named("syscalls:sys_exit_lseek", "int __syscall_nr; long ret", "\"\"", {8, -9}),
            "sys_lseek -> 0xfffffffffffffff7");
}

TEST(PrintPlan, ProbesAndTracersNameTheirPlaces) {
  EXPECT_EQ(Named("kretprobe:vfs_read", "unsigned long __probe_func; unsigned long __probe_ret_ip",
                  R"x("(%lx <- %lx)", REC->__probe_func, REC->__probe_ret_ip)x",
                  {0xffff1000, 0xffff1044}),
            "kretprobe:vfs_read: (ovl_open+0x4/0x20 [overlay] <- vfs_read)");
  EXPECT_EQ(Named("ftrace:function", "unsigned long ip; unsigned long parent_ip", "\"\"",
                  {0xffff1004, 0xffff1044}),
            "vfs_read <-ovl_open");
  EXPECT_EQ(Named("ftrace:print", "unsigned long ip; char buf[8]", "\"\"", {0xffff1004, "hi\n"}),
            "vfs_read: hi");
}

TEST(PrintPlan, AnyFormatGivesOneSafeLine) {
  const std::vector<std::string> pieces = {"REC->x",
                                           "REC->s",
                                           "REC->a",
                                           "(",
                                           ")",
                                           "(u8)",
                                           "(u32 *)",
                                           "[",
                                           "]",
                                           "?",
                                           ":",
                                           "+",
                                           "/",
                                           "%",
                                           "<<",
                                           "&",
                                           "*",
                                           "-",
                                           "0",
                                           "-1",
                                           "64",
                                           ",",
                                           "\"t\"",
                                           "__print_hex(",
                                           "__print_array(",
                                           "({",
                                           "})",
                                           ";",
                                           "int y =",
                                           "y",
                                           "sizeof",
                                           "__print_flags(",
                                           "{",
                                           "}",
                                           "__get_str(s)",
                                           "UNKNOWN"};
  const std::vector<std::string> conversions = {"%s", "%d", "%*ph", "%pISpc", "%*pb", "%c", "%Q"};
  std::mt19937 random(2);
  for (int i = 0; i < 3000; ++i) {
    std::string format = fmt::format("\"{}\", ", conversions[random() % conversions.size()]);
    for (int n = 1 + random() % 5; n > 0; --n) format += pieces[random() % pieces.size()] + " ";
    const std::string line =
        Printed("long x; char s[4]; u16 a[2]", format, {INT64_MIN, "\n", "\1"});
    ASSERT_EQ(line, Printable(line)) << format;
  }
  EXPECT_EQ(Printed("int x", "\"%d\", " + std::string(100'000, '('), {1}), "x=1");
}

}  // namespace
}  // namespace tracerd
