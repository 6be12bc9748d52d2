// What the daemon reads of symbols: the replies of a helper that a file may have taken over, and
// the tables that come as text.
#include <sys/socket.h>

#include "daemon/kernel/probes/found_points.h"
#include "daemon/stacks/channel.h"
#include "daemon/stacks/code_file.h"
#include "daemon/stacks/kernel_symbols.h"
#include "daemon/stacks/operand_messages.h"
#include "daemon/stacks/reply.h"
#include "daemon/stacks/stack_walker.h"
#include "lib/binary/jit_map.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"

namespace tracerd::fuzz {
namespace {

constexpr uint64_t kFileBytes = 0x1000;

template <typename Answer>
std::string Encoded(const Answer& answer) {
  WireWriter out;
  Write(out, answer);
  return out.bytes();
}

template <typename Answer>
std::optional<Answer> Decoded(std::string_view bytes) {
  WireReader in(bytes);
  Answer answer;
  Read(in, answer);
  return in.Finish().ok() ? std::optional(std::move(answer)) : std::nullopt;
}

template <typename Answer>
bool ReadAs(std::string_view bytes) {
  const std::optional<Answer> answer = Decoded<Answer>(bytes);
  if (!answer) return false;
  const std::string written = Encoded(*answer);
  RequireSame(Encoded(Decoded<Answer>(written).value_or(Answer())), written);
  return true;
}

bool ReadAsRecipe(std::string_view bytes) {
  WireReader in(bytes);
  const std::optional<OperandRecipe> recipe = ReadRecipe(in);
  if (!recipe) return false;
  Registers registers;
  for (uint8_t number = 0; number < kRegisterCount; ++number) registers.Set(number, ~0UL << number);
  recipe->Apply(registers);
  WireWriter out;
  WriteRecipe(out, recipe);
  WireReader again(out.bytes());
  Require(ReadRecipe(again) == recipe, "a recipe reads back");
  return in.Finish().ok();
}

bool ReadAsPoints(std::string_view bytes) {
  WireReader in(bytes);
  for (const ProbePoint& point : ReadPoints(in, kFileBytes).found.points) {
    Require(point.address < kFileBytes && point.role <= ProbePoint::kJumpAway,
            "a probe is inside its file");
  }
  return in.Finish().ok();
}

// Whichever request it answers.
bool ReadBody(std::string_view body) {
  if (const auto facts = Decoded<FileFacts>(body); facts && facts->wanted) {
    for (const std::string& path : DebugFileCandidates(*facts->wanted, "/bin/app", {"/debug"})) {
      Require(facts->wanted->is_supplement || path.find("/../") == std::string::npos,
              "a debug link stays in the folders that are searched");
    }
  }
  return std::ranges::max({ReadAs<FileFacts>(body), ReadAs<FunctionMatches>(body),
                           ReadAs<FunctionInfo>(body), ReadAs<std::vector<UsdtProbe>>(body),
                           ReadAs<RuntimeAnswer>(body), ReadAsRecipe(body), ReadAsPoints(body)});
}

Seeds BodySeeds() {
  const FunctionInfo function{"f(int)", "_Z1fi", 0x401000, 0x100, 32, false};
  WireWriter recipe;
  WriteRecipe(recipe, OperandRecipe{.base = 1, .index = 2, .shift = 3, .displacement = -8});
  WireWriter points;
  points.Text("").Number(0).Number(0).Number(1).Number(0).Number(1);
  points.Number(0x100).Number(2).Number(kAlways).Number(1);
  return {Encoded(FileFacts{62, false, "id", {{{0, 0x400000, 0x1000}}}, {{"id", "app.debug"}}}),
          Encoded(FunctionMatches{{function}, {function}, {{"g", "why"}}, {"h"}}),
          Encoded(function),
          Encoded(std::vector<UsdtProbe>{{"libc", "setjmp", "8@%rdi", 0x100, 0x200}}),
          Encoded(RuntimeAnswer{{{"Cart.total", "shop.py", 12}}, {1, 2}, true}),
          recipe.bytes(),
          points.bytes()};
}

// The bytes that a helper writes to its socket before it ends.
bool ReadSocket(std::string_view input) {
  int ends[2];
  Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "there is a socket");
  const Fd ours(ends[0]);
  RequireOk(WriteAll(Fd(ends[1]).get(), input));
  const StatusOr<std::string> message = ReceiveHelperMessage(ours.get(), nullptr, kNever);
  if (!message.ok()) return false;
  RequireSame(*message, input.substr(4, message->size()));
  WireReader in(*message);
  const StatusOr<std::string> body = ReadReply(in);
  if (!in.Finish().ok()) return false;
  RequirePrintable(MessageOf(body.status()));
  return !body.ok() || ReadBody(*body);
}

std::string Framed(const std::string& message) {
  return BytesOf<uint32_t>(message.size()) + message;
}

Seeds SocketSeeds() {
  return {Framed(WireWriter().Number(0).Text(BodySeeds().front()).bytes()),
          Framed(WireWriter().Number(5).Text("no such function").bytes())};
}

// A claim of up to 64 MiB is allowed, and filling that much for each input would be slow.
void MutateSocket(std::string& input, Mutator& mutator) {
  input.erase(0, 4);
  mutator.MutateBytes(input);
  input = Framed(input);
  if (mutator.OneIn(20)) input.replace(0, 4, BytesOf<uint32_t>(mutator.MutateNumber(input.size())));
}

constexpr uint64_t kSites[] = {0, 1, 2};

// The parts are a stack, and then a rule and a name for each site; or the whole reply as it is.
// The reply's rules unwind the stack, and its names go into a batch.
bool ReadSites(std::string_view input) {
  const Parts parts(input);
  WireWriter reply;
  for (size_t i = 1; i < parts.size(); ++i) {
    reply.Text(parts[i]);
    // The traits: a call to the next site, from a function with a frame record.
    if (i % 2 == 0) reply.Signed(1).Number(1).Number(1).Number(0).Number(0).Number(0);
  }
  const auto record = std::make_shared<FileRecord>();
  const bool accepted =
      record->sites.Add(kSites, parts.size() == 2 ? parts[1] : reply.bytes()).ok();
  if (accepted) {
    Require(SiteCache::Parse(record->sites.Serialize()).ok(), "a kept index can be read again");
    record->sites.AddLines(kSites, parts[0]).IgnoreError();
  }
  SiteCache::Parse(parts[0]).IgnoreError();
  // So that no helper is started for what the reply lacks.
  record->failure = v1::Frame::HELPER_FAILED;
  CodeFile file(Fd(), nullptr, record);

  Symbolizer symbolizer(Caller{});
  BatchBuilder builder(0, [](const v1::Batch& batch, uint64_t) {
    Require(v1::Batch().ParseFromString(batch.SerializeAsString()), "names make a valid batch");
  });
  for (const Architecture* cpu : {&kX86_64, &kX86_32, &kArm64}) {
    StackSample sample{.thread = {.architecture = cpu}, .stack = parts[0]};
    for (uint8_t number = 0; number <= cpu->program_counter; ++number) {
      sample.thread.registers.Set(number, 0x7008);
    }
    const uint64_t chain[] = {0x7008, 2, 3, 1};
    sample.user_chain = chain;
    sample.in_kernel = true;
    sample.find_code = [&file](uint64_t address) { return CodeAddress{&file, address % 3}; };
    symbolizer.Resolve({&sample, 1});
    Require(!sample.frames.empty() && sample.frames.size() <= kDeepestStack, "a stack is bounded");
    symbolizer.AddStack(builder, sample);
  }
  builder.Flush(0);
  return accepted;
}

Seeds SiteSeeds() {
  const UnwindRule call{UnwindRule::kCall,
                        RuleValue::Of(7, 16),
                        RuleValue::At(RuleValue::kFrameAddress, -8),
                        {{6, RuleValue::At(RuleValue::kFrameAddress, -16)}}};
  const UnwindRule signal{UnwindRule::kSignal, RuleValue::Of(7, 8), RuleValue::At(7, 0)};
  const AddressName names{{{"g", "", "a.h", 2}, {"main", "_m", "a.c", 9}}, 4};
  const std::string name = Encoded(names);
  std::vector<std::string> parts = {Packed<uint64_t>({0x7018, 2, 3, 1, 0, 0})};
  WireWriter whole;
  for (const UnwindRule& rule : {call, signal, RuleAtEntry(kArm64)}) {
    parts.insert(parts.end(), {Encoded(rule), name});
    WriteSite(whole, {rule, rule, {.ends_call = true, .is_inferred = true}}, names);
  }
  return {Parts::Join(parts), Parts::Join({parts[0], whole.bytes()})};
}

// The numbers that start the lines of `text`, and their neighbours.
std::vector<uint64_t> AddressesIn(std::string_view text) {
  std::vector<uint64_t> addresses = {0, UINT64_MAX};
  for (const std::string_view line : Lines(text)) {
    const auto address = ParseInteger<uint64_t>(line.substr(0, line.find(' ')), 16);
    if (address) addresses.insert(addresses.end(), {*address - 1, *address, *address + 16});
  }
  return addresses;
}

// Each part is what one read of the file gives.
bool ReadJitMap(std::string_view input) {
  const Parts parts(input);
  JitMap in_pieces;
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) {
    in_pieces.Append(parts[i]);
    text += parts[i];
  }
  JitMap at_once;
  at_once.Append(text);
  Require(at_once.memory_bytes() <= 20 * text.size(), "memory is in proportion to the file");
  for (const uint64_t address : AddressesIn(text)) {
    RequireSame(Encoded(in_pieces.Name(address)), Encoded(at_once.Name(address)));
  }
  return at_once.memory_bytes() != 0;
}

Seeds JitMapSeeds() {
  return {Parts::Join({"1000 20 first\n0x1010 0x", "40 LazyCompile:*f a.js:1\n2000 8 g\n"})};
}

// The parts are /proc/kallsyms, /proc/modules, and a pattern.
bool ReadKallsyms(std::string_view input) {
  const Parts parts(input);
  const KernelSymbols table = KernelSymbols::Parse(parts[0], parts[1]);
  bool found = false;
  for (const uint64_t address : AddressesIn(parts[0])) {
    const std::optional<KernelSymbol> symbol = table.Find(address);
    Require(!symbol || address - symbol->address < symbol->size, "a symbol covers its address");
    found |= symbol.has_value();
  }
  const std::vector<KernelSymbol> functions = table.FindFunctions(parts[2]).functions;
  Require(std::ranges::is_sorted(functions, {}, &KernelSymbol::address), "functions are in order");
  table.Suggest(parts[2]);
  return found;
}

Seeds KallsymsSeeds() {
  return {
      Parts::Join({"81000000 T _stext\n81000100 t f.isra.0\n81000200 t f.cold\n"
                   "81000300 T _etext\nc0001000 t fetch\t[ext4]\nc0000000 t f_1\t[bpf]\n",
                   "ext4 8192 1 - Live 0xc0001000\n", "f*"})};
}

const Registered<Parser> kBodies(
    {.target = "helper_replies", .name = "bodies", .seeds = BodySeeds, .run = ReadBody});
const Registered<Parser> kSocket({.target = "helper_replies",
                                  .name = "socket",
                                  .seeds = SocketSeeds,
                                  .run = ReadSocket,
                                  .mutate = MutateSocket});
const Registered<Parser> kSiteReplies(
    {.target = "helper_replies", .name = "sites", .seeds = SiteSeeds, .run = ReadSites});
const Registered<Parser> kJitMaps({.target = "helper_replies",
                                   .name = "jit_maps",
                                   .seeds = JitMapSeeds,
                                   .words = "0x ffffffffffffffff",
                                   .run = ReadJitMap});
const Registered<Parser> kKallsyms({.target = "helper_replies",
                                    .name = "kallsyms",
                                    .seeds = KallsymsSeeds,
                                    .words = "__pfx_ [__builtin__ftrace] .part.1 $x [a-z] * ?",
                                    .run = ReadKallsyms});

}  // namespace
}  // namespace tracerd::fuzz
