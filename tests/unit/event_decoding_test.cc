// Format files, decode plans and filters.
#include <gmock/gmock.h>
#include <traceevent/event-parse.h>

#include <random>

#include "daemon/kernel/events/event_decoder.h"
#include "lib/stream/reader.h"
#include "lib/tracefmt/filter.h"
#include "tests/rig/files.h"

namespace tracerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kCommonFields =
    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
    "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n";

EventFormat MakeFormat(std::string_view fields, std::string_view print = "\"\"",
                       std::string_view more_common = "") {
  return ParseEventFormat(fmt::format("name: test\nID: 7\nformat:\n{}{}\n{}\nprint fmt: {}\n",
                                      kCommonFields, more_common, fields, print))
      .value();
}

std::string Line(std::string_view declaration, int offset, int size, bool is_signed = false) {
  return fmt::format("\tfield:{};\toffset:{};\tsize:{};\tsigned:{:d};\n", declaration, offset, size,
                     is_signed);
}

std::string CapturedFormat(std::string_view kernel, std::string_view event) {
  return rig::Contents(
      rig::SourcePath(fmt::format("tests/data/ftrace/{}/{}.format", kernel, event)));
}

class Record {
 public:
  template <typename Value>
  Record& Put(size_t offset, Value value) {
    return PutBytes(offset, {reinterpret_cast<const char*>(&value), sizeof(value)});
  }
  Record& PutBytes(size_t offset, std::string_view bytes) {
    bytes_.resize(std::max(bytes_.size(), offset + bytes.size()));
    bytes_.replace(offset, bytes.size(), bytes);
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_ = std::string(kRecordHeaderSize, '\0');
};

// Decodes records, and reads them back as a client does: each row as "name=value ...".
class RoundTrip : public Consumer {
 public:
  static std::vector<std::string> Of(const EventFormat& format,
                                     const std::vector<Record>& records) {
    RoundTrip rows;
    StreamReader reader(rows);
    v1::StreamMessage message;
    message.mutable_header()->mutable_spec()->add_sources();
    EXPECT_TRUE(reader.Add(0, message).ok());
    const auto publish = [&](const v1::Batch& batch, uint64_t) {
      *message.mutable_batch() = batch;
      EXPECT_TRUE(reader.Add(0, message).ok());
    };
    // Each batch is a segment, so an id that is kept too long shows.
    BatchBuilder builder(0, publish, {.bytes = 1});
    EventDecoder decoder(builder, {});
    const EventDecoder::PlanId plan = decoder.AddEvent("test:test", format);
    const Task task;
    for (const Record& record : records) {
      decoder.Decode(plan, {1, 0, 1, task}, record.bytes());
      builder.Flush(1);
    }
    EXPECT_TRUE(reader.Finish().ok());
    return rows.rows_;
  }

  void OnRows(const Rows& rows) override {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      std::vector<std::string> values;
      for (int i = 0; i < rows.schema.proto().fields_size(); ++i) {
        const v1::Field& field = rows.schema.proto().fields(i);
        const uint64_t value = rows.value(row, i);
        if (field.context()) continue;
        values.push_back(field.name() + "=" +
                         (field.type() == v1::Field::STRING  ? std::string(rows.text(row, i))
                          : field.type() == v1::Field::BYTES ? HexBytes(rows.text(row, i))
                          : field.type() == v1::Field::SIGNED
                              ? std::to_string(static_cast<int64_t>(value))
                          : field.type() == v1::Field::ADDRESS ? fmt::format("{:#x}", value)
                                                               : std::to_string(value)));
      }
      rows_.push_back(fmt::format("{}", fmt::join(values, " ")));
    }
  }

 private:
  std::vector<std::string> rows_;
};

TEST(EventFormat, AgreesWithLibtraceeventOnThreeKernels) {
  for (const char* kernel : {"6.1", "6.12", "7.3"}) {
    for (const char* name : {"sys_enter_lseek", "sched_process_exec", "task_rename", "sched_switch",
                             "kmalloc", "kernel_stack", "inet_sock_set_state"}) {
      SCOPED_TRACE(fmt::format("{} {}", kernel, name));
      const std::string text = CapturedFormat(kernel, name);
      const EventFormat format = ParseEventFormat(text).value();
      const std::unique_ptr<tep_handle, void (*)(tep_handle*)> tep(tep_alloc(), tep_free);
      tep_event* event = nullptr;
      // The library is asked only about the fields.
      const std::string fields = text.substr(0, text.find("print fmt:")) + "print fmt: \"\"\n";
      ASSERT_EQ(tep_parse_format(tep.get(), &event, fields.data(), fields.size(), "test"), 0);
      EXPECT_EQ(format.name, event->name);
      EXPECT_EQ(format.id, event->id);
      EXPECT_EQ(format.common_fields.size(), event->format.nr_common);
      ASSERT_EQ(format.fields.size(), event->format.nr_fields);
      const tep_format_field* theirs = event->format.fields;
      for (const EventField& field : format.fields) {
        EXPECT_EQ(field.name, theirs->name);
        EXPECT_EQ(field.offset, theirs->offset);
        EXPECT_EQ(field.size, theirs->size);
        EXPECT_EQ(field.is_signed, (theirs->flags & TEP_FIELD_IS_SIGNED) != 0);
        EXPECT_EQ(field.layout != EventField::kInteger, (theirs->flags & TEP_FIELD_IS_ARRAY) != 0);
        theirs = theirs->next;
      }
    }
  }
}

TEST(EventFormat, ReadsOddDeclarations) {
  const auto field = [](std::string_view declaration, int size) {
    return ParseEventField(Line(declaration, 8, size)).value();
  };
  EXPECT_EQ(field("__u8 saddr[sizeof(struct in6_addr)]", 16).name, "saddr");
  EXPECT_EQ(field("u32 words[sizeof(x[0]) / 4]", 8).element_size, 4);
  EXPECT_EQ(field("unsigned long args[6]", 48).element_size, 8);
  EXPECT_EQ(field("__data_loc u64[] values", 4).element_size, 8);
  EXPECT_EQ(field("struct timespec64 time", 16).element_size, 1);
  EXPECT_EQ(field("char buf[]", 0).layout, EventField::kTail);
  EXPECT_TRUE(field("const char *name", 8).is_text);
  EXPECT_FALSE(field("const char *const * argv", 8).is_text);
  EXPECT_FALSE(field("unsigned char mac[6]", 6).is_text);
}

TEST(EventFormat, SurvivesDamagedFiles) {
  std::mt19937 random(1);
  const std::string text = CapturedFormat("6.12", "inet_sock_set_state");
  int parsed = 0;
  for (int round = 0; round < 300; ++round) {
    std::string damaged = text.substr(0, text.size() - random() % 200);
    for (int i = 0; i < 3; ++i) damaged[random() % damaged.size()] = "[];:\n 9\"%*"[random() % 10];
    const StatusOr<EventFormat> format = ParseEventFormat(damaged);
    if (!format.ok()) continue;
    ++parsed;
    EXPECT_EQ(RoundTrip::Of(*format, {Record()}).size(), 1);
  }
  EXPECT_GT(parsed, 50);
}

TEST(EventDecoder, ExtendsEachIntegerByItsOwnSign) {
  const EventFormat format =
      MakeFormat(Line("s8 a", 8, 1, true) + Line("u8 b", 9, 1) + Line("short c", 10, 2, true) +
                 Line("u32 d", 12, 4) + Line("int e", 16, 4, true) + Line("void * f", 24, 8) +
                 Line("off_t g", 32, 8));
  EXPECT_THAT(RoundTrip::Of(format, {Record().PutBytes(8, std::string(32, '\xff'))}),
              ElementsAre("a=-1 b=255 c=-1 d=4294967295 e=-1 f=0xffffffffffffffff g=-1"));
}

TEST(EventDecoder, FollowsExtraCommonFields) {
  const auto decode = [](int shift, std::string_view more_common) {
    const EventFormat format = MakeFormat(
        Line("char prev_comm[16]", 8 + shift, 16) + Line("pid_t prev_pid", 24 + shift, 4, true),
        "\"\"", more_common);
    const Record record = Record().PutBytes(8 + shift, {"cat\0junk", 8}).Put(24 + shift, 42);
    return RoundTrip::Of(format, {record, record});
  };
  EXPECT_THAT(decode(0, ""), testing::Each("prev_comm=cat prev_pid=42"));
  EXPECT_EQ(decode(4, Line("unsigned char common_preempt_lazy_count", 8, 1)), decode(0, ""));
}

TEST(EventDecoder, ReadsDynamicTextExactlyAndNeverOutsideTheRecord) {
  const std::string path(300, 'p');
  const EventFormat format =
      MakeFormat(Line("__data_loc char[] a", 8, 4) + Line("__rel_loc char[] b", 12, 4));
  EXPECT_THAT(
      RoundTrip::Of(
          format,
          {Record().Put(8, 300 << 16 | 16).Put(12, 2 << 16 | 0).PutBytes(16, path),
           Record().Put(8, 16).Put(12, 0).PutBytes(16, "unused"),
           Record().Put(8, 99 << 16 | 16).Put(12, 5 << 16 | 999).PutBytes(16, "end"), Record()}),
      ElementsAre("a=" + path + " b=pp", "a= b=", "a=end b=", "a= b="));
}

TEST(EventDecoder, KeepsCharsThatArePrintedAsBytes) {
  const EventFormat format = MakeFormat(Line("char id[4]", 8, 4) + Line("char name[4]", 12, 4),
                                        "\"%s, %s\", __print_hex(REC->id, 4), REC->name");
  EXPECT_THAT(RoundTrip::Of(format, {Record().PutBytes(8, {"a\0b\0a\0b\0", 8})}),
              ElementsAre("id=61006200 name=a"));
}

TEST(PrintUsage, FindsWhatTheClientWillNeed) {
  const PrintUsage usage = FindPrintUsage(MakeFormat(
      Line("unsigned long ip", 8, 8) + Line("const char * why", 16, 8) + Line("u64 n", 24, 8),
      R"("100%% %*s, " "%pS %s %llu %u", 3, REC->why, (void *)REC->ip, )"
      R"(__print_symbolic(REC->n, { MODE_A, "a, %pS" }), (u64)REC->n, jiffies_to_msecs(REC->n))"));
  EXPECT_TRUE(usage.fields[0].needs_symbol && usage.fields[0].is_address);
  EXPECT_TRUE(usage.fields[1].needs_string);
  EXPECT_FALSE(usage.fields[2].needs_symbol || usage.fields[2].needs_string ||
               usage.fields[2].is_address);
  EXPECT_THAT(usage.constants, ElementsAre("MODE_A"));
  EXPECT_TRUE(usage.uses_jiffies);
  for (const char* kernel : {"6.1", "6.12", "7.3"}) {
    EXPECT_TRUE(FindPrintUsage(ParseEventFormat(CapturedFormat(kernel, "kmalloc")).value())
                    .fields[0]
                    .needs_symbol);
  }
}

TEST(PrintUsage, OnlyAWholeWordCanBeAProbesPlace) {
  const PrintUsage usage = FindPrintUsage(
      MakeFormat(Line("unsigned long __probe_ip", 8, 8) + Line("u8 __probe_mine", 16, 1)));
  EXPECT_TRUE(usage.fields[0].needs_symbol);
  EXPECT_FALSE(usage.fields[1].needs_symbol || usage.fields[1].is_address);
}

TEST(PrintUsage, ReadsPrintkFormats) {
  const auto strings =
      ParsePrintkFormats("0xff01 : \"Start \\\"x\\\"\\n\"\n0xff02 : \"\"\nnoise\n");
  EXPECT_EQ(strings.size(), 2);
  EXPECT_EQ(strings.at(0xff01), "Start \"x\"\n");
}

class FilterLanguage : public testing::Test {
 protected:
  bool Matches(std::string_view expression) const {
    const StatusOr<Filter> filter = Filter::Parse(expression, format_);
    EXPECT_TRUE(filter.ok()) << filter.status();
    return filter.ok() && filter->Matches(record_.bytes(), 3, "worker");
  }
  std::string ErrorOf(std::string_view expression) const {
    return MessageOf(Filter::Parse(expression, format_).status());
  }

  const EventFormat format_ = MakeFormat(
      Line("int level", 8, 4, true) + Line("u8 flags", 12, 1) + Line("u64 size", 16, 8) +
      Line("char name[8]", 24, 8) + Line("const char * path", 32, 8) + Line("u8 ip[4]", 40, 4));
  Record record_ = Record()
                       .Put(4, 77)
                       .Put(8, -5)
                       .Put(12, uint8_t{0x90})
                       .Put(16, UINT64_MAX)
                       .PutBytes(24, "9lives")
                       .Put(40, 0x0100007f);
};

TEST_F(FilterLanguage, ComparesAsTheKernelDoes) {
  for (const char* expression : {"",
                                 "0",
                                 "level == -5",
                                 "level<0",
                                 "level >= -5 && level <= -5",
                                 "size > 5",
                                 "flags & 0x10",
                                 "flags == 0220",
                                 "flags == 0x190",
                                 "common_pid == 77",
                                 "cpu == 3",
                                 "CPU < 4",
                                 "ip == 0x0100007f",
                                 "comm == \"worker\"",
                                 "COMM ~ 'w*r'",
                                 "comm ~ \"[t-x]or?er\"",
                                 "comm ~ \"!x*\"",
                                 "name ~ \"*ive*\"",
                                 "name != \"9\"",
                                 "!(level > 0)",
                                 "!!flags & 0x80",
                                 "level == 1 && size == 1 || cpu == 3"}) {
    EXPECT_TRUE(Matches(expression)) << expression;
  }
  // A pattern that starts with a digit is literal, and & is not defined for the CPU.
  for (const char* expression :
       {"level > 0", "flags & 1", "name == \"9live\"", "name ~ \"9*\"", "cpu & 1",
        "comm ~ \"[!w]*\"", "level == 1 && (size == 1 || cpu == 3)"}) {
    EXPECT_FALSE(Matches(expression)) << expression;
  }
}

TEST_F(FilterLanguage, PointsAtTheFault) {
  EXPECT_EQ(ErrorOf("size > 1 && levle == 2"),
            "column 13: there is no field 'levle'; did you mean level?\n"
            "  size > 1 && levle == 2\n"
            "              ^");
  const std::pair<const char*, int> cases[] = {
      {"size = 1", 6},      {"size == x", 9},      {"size == -1", 9},
      {"name == 1", 9},     {"name < \"a\"", 6},   {"size ~ \"a\"", 6},
      {"name == \"a", 9},   {"(size == 1", 1},     {"size == 1)", 10},
      {"size == 1 &&", 13}, {"size == 1 # x", 11}, {"size == 1\n", 10},
      {"path == \"/\"", 1}, {"size == 09", 9},     {"level == 9223372036854775808", 10}};
  for (const auto& [expression, column] : cases) {
    EXPECT_THAT(ErrorOf(expression), testing::StartsWith(fmt::format("column {}:", column)))
        << expression;
  }
  EXPECT_THAT(ErrorOf(std::string(1000, '(')), HasSubstr("nested too deeply"));
}

TEST_F(FilterLanguage, GivesTheValueOfRandomExpressions) {
  std::mt19937 random(2);
  const std::function<std::pair<std::string, bool>(int)> make = [&](int depth) {
    const unsigned choice = depth == 0 ? random() % 2 : 2 + random() % 3;
    if (choice < 2) return std::pair<std::string, bool>(choice ? "level < 0" : "level > 0", choice);
    const auto [left, a] = make(depth - 1);
    const auto [right, b] = make(random() % depth);
    if (choice == 2) return std::pair("!(" + left + ")", !a);
    if (choice == 3) return std::pair("(" + left + " || " + right + ")", a || b);
    return std::pair(left + " && " + right, a && b);
  };
  for (int round = 0; round < 300; ++round) {
    auto [expression, value] = make(4);
    ASSERT_EQ(Matches(expression), value) << expression;
    expression.erase(random() % expression.size(), 1 + random() % 3);
    const StatusOr<Filter> damaged = Filter::Parse(expression, format_);
    if (!damaged.ok()) EXPECT_THAT(MessageOf(damaged.status()), testing::StartsWith("column "));
  }
}

}  // namespace
}  // namespace tracerd
