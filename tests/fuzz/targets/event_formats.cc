// An event's format file, from the daemon's decode plan to the client's print plan.
#include "client/reports/events/event_json.h"
#include "daemon/kernel/events/event_decoder.h"
#include "lib/stream/reader.h"
#include "lib/tracefmt/event_shape.h"
#include "lib/tracefmt/print_plan.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"

namespace tracerd::fuzz {
namespace {

// From this many rows on, a plan prints what is constant only once.
constexpr size_t kLongRun = 128;

class Printing : public Consumer {
 public:
  explicit Printing(std::string_view kernel) : kernel_(kernel) {}

  void OnRows(const Rows& rows) override {
    PrintPlan plan(rows.schema, {.kernel = kernel_});
    compiled = plan.fallback_reason().empty();
    Output plain;
    for (const size_t row : {rows.begin, rows.end - 1}) plan.Write(plain, {rows, row});
    RequirePrintable(plain.contents());

    Output quick;
    const PrintPlan::Steps steps = plan.StepsFor(rows);
    for (const size_t row : {rows.begin, rows.end - 1}) {
      quick.Commit(plan.Write(steps, quick, quick.Reserve(steps.room_bytes), {rows, row}));
    }
    RequireSame(quick.contents(), plain.contents());

    Output json;
    FieldsJson(EventShape(rows.schema).fields).WriteFields(json, rows, rows.begin);
    RequireJsonLines(std::string(json.contents()) + '\n');
  }

  bool compiled = false;

 private:
  std::string_view kernel_;
};

// The parts are a format file, the event's name, a kernel's release, a record, and perhaps one
// that is repeated after it.
bool ReadFormat(std::string_view input) {
  const Parts parts(input);
  StatusOr<EventFormat> format = ParseEventFormat(parts[0]);
  if (!format.ok()) return false;
  const PrintUsage usage = FindPrintUsage(*format);
  for (size_t i = 0; const EventField& field : format->fields) {
    Require(field.offset + field.size <= format->fixed_size, "the fixed size holds every field");
    const FieldUsage& use = usage.fields[i++];
    Require(field.size == 8 || !(use.needs_symbol || use.needs_string), "an address is a word");
  }
  // Else the decoder would load the kernel's BTF for each input. The client reads `text`.
  if (!usage.constants.empty()) format->print_format.clear();

  Printing printing(parts[2]);
  StreamReader reader(printing);
  v1::StreamMessage message;
  message.mutable_header()->mutable_spec()->add_sources();
  RequireOk(reader.Add(0, message));
  BatchBuilder builder(0, [&](const v1::Batch& batch, uint64_t) {
    Require(message.mutable_batch()->ParseFromString(batch.SerializeAsString()),
            "a batch is valid");
    RequireOk(reader.Add(0, message));
  });
  builder.AddKernelSymbol(0x1000, 0x100, "function", "module");
  builder.AddKernelString(0x2000, "text");

  EventDecoder decoder(builder, {});
  const EventDecoder::PlanId plan = decoder.AddEvent(parts[1], *format);
  const Task task;
  decoder.Decode(plan, {1, 0, 1, task}, parts[3]);
  for (size_t i = 0; i < kLongRun && !parts[4].empty(); ++i) {
    decoder.Decode(plan, {2, 0, 1, task}, parts[4]);
  }
  builder.Flush(3);
  RequireOk(reader.Finish());
  return printing.compiled;
}

std::string FormatWith(std::string_view more_fields, std::string_view print) {
  return fmt::format(
      "name: e\nID: 7\nfield:long a; offset:8; size:8; signed:1;\n"
      "field:u16 b; offset:16; size:2; signed:0;\n"
      "field:__data_loc char[] s; offset:20; size:4; signed:0;\n"
      "field:u8 v[28]; offset:24; size:28; signed:0;\n{}\nprint fmt: {}\n",
      more_fields, print);
}

Seeds FormatSeeds() {
  const std::string record = Packed<uint32_t>({7, 1, 0x1010, 0, 5, 6 << 16 | 56, 0x5000000a, 0, 0,
                                               0, 0xffff0000, 1, 2, 3}) +
                             "a name";
  Seeds seeds;
  const auto add = [&](const std::string& format, const char* name, const char* kernel = "6.1") {
    seeds.push_back(Parts::Join({format, name, kernel, record}));
  };
  for (const char* event : {"exec.format", "switch.format", "set_state.format"}) {
    add(CapturedFiles(event).front(), "a:b");
  }
  add(CapturedFiles("lseek.format").front(), "syscalls:sys_enter_lseek", "6.18");
  for (
      const char* print :
      {R"("%-*d %#06lx %.3s %c %o\t%%", REC->b, (s8)REC->a, ~REC->a >> 2, __get_str(s), 'x', !REC->b)",
       R"("%pS %ps %pe %p %pISpc %pI4 %pM %pUl", REC->a, REC->a, REC->a, REC->a, REC->v, &REC->v[4], REC->v, REC->v)",
       R"("%*phC %*pbl %s %s", 4, REC->v, 9, REC->v, __print_hex(REC->v, 3), __get_bitmask(s))",
       R"("%s %s", __print_flags(REC->b, "|", { 1, "A" }, { 1 << 2, "B" }), __print_symbolic(REC->a, { -1, "C" }, { }))",
       R"("%s %u", __print_array(REC->v, 2, sizeof(u32)), __builtin_bswap16(REC->b) / (REC->a ?: 1))",
       R"("%ld %s", ({ int x = REC->b; x < 3 && REC->a ? x % 2 : *(u32 *)(REC->v + 4); }), REC->a ? "y" : "n")"}) {
    add(FormatWith("", print), "a:b");
  }
  seeds.push_back(Parts::Join({FormatWith("", R"("%ld %5u %s", REC->a, REC->b, __get_str(s))"),
                               "a:b", "6.1", record, record.substr(0, 16)}));
  add(FormatWith("field:long __probe_ip; offset:8; size:8;", R"-("(%lx)", REC->__probe_ip)-"),
      "kprobe:f");
  add(FormatWith(
          "field:long dfd; offset:8; size:8;\nfield:char * filename; offset:8; size:8;\n"
          "field:int flags; offset:16; size:4;\nfield:int mode; offset:16; size:4;\n"
          "field:__rel_loc char[] __filename_val; offset:20; size:4;",
          R"("%s", __print_flags(REC->flags, "|", { 0x1, "O_WRONLY" }, { 0x10000, "O_DIRECTORY" }))"),
      "syscalls:sys_enter_openat", "7.0");
  return seeds;
}

const Registered<Parser> kFormats(
    {.target = "ring_pages",
     .name = "event_formats",
     .seeds = FormatSeeds,
     .words = "REC->a REC->b REC->v REC->s REC->ent.pid [1] (u8) (bool) (void*) (struct sizeof( "
              "strlen( __get_dynamic_array_len(s) __print_hex_str( __print_dynamic_array( "
              "__fswab64( __print_ns_to_secs( jiffies_to_msecs( __builtin_expect( NULL ?: << >> <= "
              "!= || ({ ;}) 0x7fffffff 1UL -1 %d %hhx %llu %*s %.*s %pI6c %pi6 %pISfs %pB %pa %pMR "
              "%V %Y %W %Q %M \\x1b \\n size:0; size:1; __rel_loc __probe_func syscalls:sys_exit_ "
              "ftrace:function ftrace:print",
     .run = ReadFormat});

}  // namespace
}  // namespace tracerd::fuzz
