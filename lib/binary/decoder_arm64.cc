#include "lib/binary/decoder_arm64.h"

#include "lib/base/shared_library.h"

namespace tracerd::inline binary {
namespace {

static_assert(CS_API_MAJOR == 4, "change the library's name here and in packaging/debian/control");

struct Capstone {
  Capstone() {
    library.Find("cs_open", open);
    library.Find("cs_close", close);
    library.Find("cs_option", option);
    library.Find("cs_disasm", disassemble);
    library.Find("cs_free", release);
    library.Find("cs_strerror", error_text);
  }

  SharedLibrary library{"libcapstone.so.4"};
  decltype(cs_open)* open = nullptr;
  decltype(cs_close)* close = nullptr;
  decltype(cs_option)* option = nullptr;
  decltype(cs_disasm)* disassemble = nullptr;
  decltype(cs_free)* release = nullptr;
  decltype(cs_strerror)* error_text = nullptr;
};

const Capstone& GetCapstone() {
  static const Capstone& capstone = *new Capstone;
  return capstone;
}

}  // namespace

StatusOr<std::unique_ptr<Arm64Decoder>> Arm64Decoder::Create() {
  const Capstone& capstone = GetCapstone();
  RETURN_IF_ERROR(WithContext(capstone.library.status(), "cannot decode arm64 code"));
  std::unique_ptr<Arm64Decoder> decoder(new Arm64Decoder);
  if (const cs_err error = capstone.open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &decoder->handle_)) {
    return Unsupported("cannot decode arm64 code: {}", capstone.error_text(error));
  }
  capstone.option(decoder->handle_, CS_OPT_DETAIL, CS_OPT_ON);
  return decoder;
}

Arm64Decoder::~Arm64Decoder() {
  if (instruction_ != nullptr) GetCapstone().release(instruction_, 1);
  if (handle_ != 0) GetCapstone().close(&handle_);
}

const cs_insn* Arm64Decoder::Decode(std::string_view code, uint64_t address) {
  if (instruction_ != nullptr) GetCapstone().release(std::exchange(instruction_, nullptr), 1);
  const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
  const size_t size = std::min(code.size(), kArm64InstructionBytes);
  cs_insn* decoded = nullptr;
  if (GetCapstone().disassemble(handle_, bytes, size, address, 1, &decoded) == 1) {
    instruction_ = decoded;
  }
  return instruction_;
}

}  // namespace tracerd::inline binary
