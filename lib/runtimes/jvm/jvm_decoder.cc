#include "lib/runtimes/jvm/jvm_decoder.h"

#include <elf.h>

#include "lib/binary/elf_symbols.h"
#include "lib/runtimes/jvm/code_flow.h"
#include "lib/runtimes/jvm/compiled_method.h"
#include "lib/runtimes/jvm/free_counts.h"
#include "lib/runtimes/jvm/methods.h"
#include "lib/runtimes/jvm/reading.h"
#include "lib/runtimes/jvm/stubs.h"

namespace tracerd::inline runtimes::jvm {
namespace {

constexpr int kOldestVersion = 11;
constexpr int kNewestVersion = 25;
// Only a file that has not been stripped has this.
constexpr std::string_view kStubList = "_ZN12StubCodeDesc5_listE";

class Decoder final : public RuntimeDecoder {
 public:
  Decoder(std::string_view release, int version, const Architecture& cpu, Symbols symbols)
      : release_(release),
        version_(version),
        cpu_(cpu),
        symbols_(std::move(symbols)),
        stubs_(symbols_[kStubList]) {}

  std::string Version() const override { return "HotSpot " + release_; }

  RuntimeAnswer Answer(TargetMemory& memory, const RuntimeQuestion& question) override {
    const auto [topic, address, second, third] = question;
    // The daemon asks for the code cache first, so bad tables are read only once for each batch.
    if (!layout_ && topic == kCodeCache) {
      layout_ = Layout::From(ReadPublished(memory, symbols_), version_);
    }
    if (!layout_) return {};
    switch (topic) {
      case kCodeCache:
        return CodeCacheBounds(memory);
      case kFreeCounts:
        // An answer also tells the daemon that the process can still be read.
        if (!memory.Word(layout_->statics.perf_data)) return {};
        return {.words = ToWords(counters_.Read(memory, *layout_))};
      case kCode:
        return DescribeCode(memory, address, second != 0);
      case kBytecode:
        return DescribeBytecode(memory, address, second, third != 0);
      case kBlobIdentity:
        return {.words = {IdentityOfBlob(memory, *layout_, address, second != 0)}};
      case kMethodIdentity: {
        const std::optional<Method> method = Method::At(memory, *layout_, address);
        return {.words = {method ? method->Identity() : 0}};
      }
      default:
        return {};
    }
  }

 private:
  // The bounds are final by the time that the first stub has been generated.
  RuntimeAnswer CodeCacheBounds(TargetMemory& memory) const {
    if (ValueAt(memory, layout_->statics.call_stub_return) == 0) return {};
    return {.words = {ValueAt(memory, layout_->statics.low_bound),
                      ValueAt(memory, layout_->statics.high_bound)}};
  }

  RuntimeAnswer DescribeCode(TargetMemory& memory, uint64_t pc, bool is_interrupted) {
    const std::optional<Blob> blob = FindBlob(memory, *layout_, pc);
    if (!blob) return {};
    CodeFacts facts{.blob = blob->address,
                    .identity = IdentityOfBlob(memory, *layout_, blob->address, blob->is_method()),
                    .frame_bytes = blob->frame_bytes,
                    .follows_call = !is_interrupted && FollowsCall(memory, cpu_, pc)};
    RuntimeAnswer answer;
    if (blob->is_method()) {
      answer.frames =
          DescribeCompiledMethod(memory, *layout_, cpu_, *blob, pc, is_interrupted, facts);
      if (answer.frames.empty()) return {};
    } else {
      const std::string name = stubs_.Describe(memory, *layout_, *blob, pc, is_interrupted, facts);
      answer.frames = {{.function = "stub: " + name}};
      if (facts.kind == CodeFacts::kStub && (is_interrupted || facts.follows_call)) {
        facts.way_back = FollowStub(memory, cpu_, *blob, pc);
      }
    }
    answer.words = ToWords(facts);
    return answer;
  }

  RuntimeAnswer DescribeBytecode(TargetMemory& memory, uint64_t address, uint64_t pointer,
                                 bool pointer_may_be_wrong) const {
    const std::optional<Method> method = Method::At(memory, *layout_, address);
    if (!method) return {};
    const std::optional<uint32_t> index = method->IndexOf(pointer);
    if (!index && method->HasBytecode() && !pointer_may_be_wrong) return {};
    return {.frames = {method->FrameAt(index.value_or(0))}, .words = {method->Identity()}};
  }

  const std::string release_;
  const int version_;
  const Architecture& cpu_;
  Symbols symbols_;
  std::optional<Layout> layout_;
  Stubs stubs_;
  FreeCounters counters_;
};

// From the text that `java -Xinternalversion` prints: "... for linux-amd64 JRE (17.0.15+6), ...".
std::string_view ReleaseOf(const ElfFile& elf) {
  constexpr std::string_view kBefore = " JRE (";
  const std::string_view data = elf.SectionBytes(".rodata");
  const std::boyer_moore_horspool_searcher searcher(kBefore.begin(), kBefore.end());
  for (const char* at = data.begin(); at != data.end();) {
    at = searcher(at, data.end()).second;
    const std::string_view rest = std::string_view(at, data.end()).substr(0, 20);
    const std::string_view release = rest.substr(0, rest.find_first_not_of("0123456789._"));
    if (!release.empty()) return release;
  }
  return "";
}

Symbols SymbolsOf(const ElfFile& elf, uint64_t load_bias) {
  Symbols symbols;
  for (const uint32_t type : {SHT_DYNSYM, SHT_SYMTAB}) {
    const ElfSymbols table(elf, type);
    for (size_t i = 1; i < table.size(); ++i) {
      const ElfSymbol symbol = table[i];
      if (symbol.name.starts_with("gHotSpotVM") || symbol.name == kStubList) {
        symbols.try_emplace(symbol.name, symbol.address + load_bias);
      }
    }
  }
  return symbols;
}

}  // namespace

StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(const ElfFile& elf, uint64_t load_bias) {
  const Architecture* cpu = ArchitectureOf(elf.machine());
  if (cpu == nullptr || cpu->word_size != 8) {
    return Unsupported("its HotSpot is not for x86-64 or arm64");
  }
  return CreateDecoder(ReleaseOf(elf), *cpu, SymbolsOf(elf, load_bias));
}

StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(std::string_view release,
                                                        const Architecture& cpu, Symbols symbols) {
  const int version = ParseInteger<int>(release.substr(0, release.find('.'))).value_or(0);
  if (version < kOldestVersion || version > kNewestVersion) {
    return Unsupported("it is HotSpot {}, and only {} to {} are supported",
                       release.empty() ? "of an unknown version" : release, kOldestVersion,
                       kNewestVersion);
  }
  return std::make_unique<Decoder>(release, version, cpu, std::move(symbols));
}

}  // namespace tracerd::inline runtimes::jvm
