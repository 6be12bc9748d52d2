// The encodings are those that GNU as gives for the instructions in the comments.
#include <gmock/gmock.h>

#include "lib/binary/control_flow.h"

namespace tracerd {
namespace {

constexpr uint64_t kAddress = 0x1000;

FlowInstruction Decode(uint32_t word) {
  return DecodeFlowArm64({reinterpret_cast<const char*>(&word), sizeof(word)}, kAddress).at(0);
}

TEST(Arm64Flow, WhatTheKernelCannotStepOverIsNotProbeable) {
  for (const uint32_t word : {
           0xd4000001u,  // svc #0
           0xc85f7c20u,  // ldxr x0, [x1]
           0xd65f0bffu,  // retaa
           0x58000040u,  // ldr x0, . + 8
           0x5c000040u,  // ldr d0, . + 8
           0xd51b4400u,  // msr fpcr, x0
           0xd503415fu,  // msr dit, #1
           0xd503203fu,  // yield
       }) {
    EXPECT_FALSE(Decode(word).probeable) << std::hex << word;
  }
}

TEST(Arm64Flow, WhatFunctionsUsuallyStartAndEndWithIsProbeable) {
  for (const uint32_t word : {
           0xa9bf7bfdu,  // stp x29, x30, [sp, #-16]!
           0x90000000u,  // adrp x0, .
           0xf9400020u,  // ldr x0, [x1]
           0xd53bd040u,  // mrs x0, tpidr_el0
           0xd503201fu,  // nop
           0xd503233fu,  // paciasp
           0xd503245fu,  // bti c
           0xd65f03c0u,  // ret
       }) {
    EXPECT_TRUE(Decode(word).probeable) << std::hex << word;
  }
}

}  // namespace
}  // namespace tracerd
