// Capstone, for arm64. It is loaded on first use, since its tables take 3 MB in each process.
#pragma once

#include <capstone/capstone.h>

#include <memory>
#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline binary {

inline constexpr size_t kArm64InstructionBytes = 4;

class Arm64Decoder {
 public:
  static StatusOr<std::unique_ptr<Arm64Decoder>> Create();
  Arm64Decoder(const Arm64Decoder&) = delete;
  Arm64Decoder& operator=(const Arm64Decoder&) = delete;
  ~Arm64Decoder();

  // Decodes the first instruction of `code`; null if it is invalid. The result is valid until the
  // next call.
  const cs_insn* Decode(std::string_view code, uint64_t address);

 private:
  Arm64Decoder() = default;

  csh handle_ = 0;
  cs_insn* instruction_ = nullptr;
};

}  // namespace tracerd::inline binary
