// The program that scripts/fuzz runs.
//
//   fuzzer                                   lists the parsers, each as TARGET/NAME
//   fuzzer PARSER FOLDER SECONDS [FLAG...]   fuzzes for that much CPU time, with libFuzzer's flags
//   fuzzer PARSER FILE                       runs one input
#include <gtest/gtest.h>
#include <sys/time.h>

#include <csignal>
#include <cstdio>
#include <filesystem>

#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/parser.h"
#include "tests/rig/files.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const uint8_t*, size_t));

namespace tracerd::fuzz {
namespace {

// Of CPU time, since libFuzzer's own limit goes by the wall clock, and so fails on a busy machine.
constexpr time_t kSecondsForAnInput = 10;
constexpr size_t kMaxInputBytes = 64 * 1024;

// libFuzzer's callbacks take no context.
const Parser* parser = nullptr;
uint64_t runs = 0;
uint64_t accepted = 0;
uint64_t budget_ns = 0;
uint64_t end_ns = 0;

class AbortOnFailure : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::fflush(stdout);
    std::abort();
  }
};

void AbortAfter(time_t cpu_seconds) {
  const itimerval timer{.it_value = {.tv_sec = cpu_seconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

int RunOne(const uint8_t* data, size_t size) {
  AbortAfter(kSecondsForAnInput);
  ++runs;
  accepted += parser->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

// Between inputs, since libFuzzer takes an exit during one for a crash.
void ExitOnceTimeIsUp() {
  const uint64_t now_ns = ClockNs(CLOCK_PROCESS_CPUTIME_ID);
  if (end_ns == 0) end_ns = now_ns + budget_ns;
  if (now_ns < end_ns) return;
  AbortAfter(0);
  fmt::print("total: {} inputs, {} accepted, {} CPU seconds\n", runs, accepted, now_ns / kSecond);
  std::fflush(stdout);
  std::exit(0);
}

void MutateWithLibFuzzer(std::string& bytes, Mutator& /*mutator*/) {
  const size_t size = bytes.size();
  bytes.resize(size + size / 4 + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
}

size_t MutateOne(char* data, size_t size, size_t room, unsigned seed) {
  ExitOnceTimeIsUp();
  std::string input(data, size);
  Mutator mutator(seed, MutateWithLibFuzzer);
  parser->Mutate(input, mutator);
  return input.copy(data, room);
}

void WriteSeedsAndDictionary(const std::string& folder) {
  std::filesystem::create_directories(folder + "/corpus");
  for (int number = 0; const std::string& seed : parser->seeds()) {
    RequireOk(WriteFile(fmt::format("{}/corpus/seed-{}", folder, number++), seed));
  }
  std::string dictionary;
  for (const std::string_view word : Words(parser->words)) {
    dictionary += '"';
    for (const unsigned char c : word) dictionary += fmt::format("\\x{:02x}", c);
    dictionary += "\"\n";
  }
  RequireOk(WriteFile(folder + "/dictionary", dictionary + "\"\\x00\"\n"));
}

int Fuzz(const std::vector<std::string>& words) {
  const std::string& folder = words[2];
  budget_ns = ParseInteger<uint32_t>(words[3]).value_or(0) * kSecond;
  WriteSeedsAndDictionary(folder);
  std::vector<std::string> flags = {words[0],
                                    folder + "/corpus",
                                    fmt::format("-dict={}/dictionary", folder),
                                    fmt::format("-artifact_prefix={}/", folder),
                                    fmt::format("-max_len={}", kMaxInputBytes),
                                    "-malloc_limit_mb=256",
                                    "-rss_limit_mb=2048",
                                    "-timeout=0",
                                    "-report_slow_units=3600",
                                    "-reload=0",
                                    "-close_fd_mask=2",
                                    "-print_funcs=0",
                                    "-mutate_depth=2"};
  flags.insert(flags.end(), words.begin() + 4, words.end());
  std::vector<char*> pointers;
  for (std::string& flag : flags) pointers.push_back(flag.data());
  int count = static_cast<int>(pointers.size());
  char** start = pointers.data();
  return LLVMFuzzerRunDriver(&count, &start, RunOne);
}

int Main(const std::vector<std::string>& words) {
  for (const std::string& target : TargetNames()) {
    for (const Parser* known : ParsersOf(target)) {
      const std::string name = fmt::format("{}/{}", target, known->name);
      if (words.size() == 1) fmt::print("{}\n", name);
      if (words.size() > 2 && words[1] == name) parser = known;
    }
  }
  if (words.size() == 1) return 0;
  if (parser == nullptr) {
    std::fputs("usage: fuzzer [PARSER FILE | PARSER FOLDER SECONDS [FLAG...]]\n", stderr);
    return 2;
  }
  testing::UnitTest::GetInstance()->listeners().Append(new AbortOnFailure);
  std::signal(SIGPROF, [](int) {
    constexpr std::string_view kMessage = "an input took too much CPU time\n";
    WriteAll(STDOUT_FILENO, kMessage).IgnoreError();
    std::abort();
  });
  if (words.size() > 3) return Fuzz(words);
  const std::string input = rig::Contents(words[2]);
  const std::vector<uint8_t> exact(input.begin(), input.end());
  return RunOne(exact.data(), exact.size());
}

}  // namespace
}  // namespace tracerd::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return tracerd::fuzz::MutateOne(reinterpret_cast<char*>(data), size, room, seed);
}

int main(int argc, char** argv) { return tracerd::fuzz::Main({argv, argv + argc}); }
