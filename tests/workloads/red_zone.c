// red_zone MILLISECONDS: spends that much CPU time in main > repeat > hidden_return. On x86-64 that
// keeps its way back only below the stack pointer, as OpenSSL's SHA-2 for AVX2 does.
// flags: gcc -fomit-frame-pointer
#include "tests/workloads/workload.h"

#if defined(__x86_64__)
void hidden_return(long turns);
__asm__(
    ".text\n"
    ".type hidden_return, @function\n"
    "hidden_return:\n"
    "  .cfi_startproc\n"
    "  mov %rsp, %rax\n"
    "  .cfi_def_cfa_register %rax\n"
    "  sub $512, %rsp\n"
    "  and $-256, %rsp\n"
    "  mov %rax, -8(%rsp)\n"
    // DW_CFA_def_cfa_expression: the word at rsp - 8, plus 8.
    "  .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8\n"
    "  xor %eax, %eax\n"
    "1:dec %rdi\n"
    "  jnz 1b\n"
    "  mov -8(%rsp), %rsp\n"
    "  .cfi_def_cfa %rsp, 8\n"
    "  ret\n"
    "  .cfi_endproc\n"
    ".size hidden_return, . - hidden_return\n");
#else
__attribute__((noipa)) void hidden_return(long turns) {
  while (--turns > 0) __asm__ volatile("");
}
#endif

__attribute__((noipa)) void repeat(int64_t end_ns) {
  while (ClockNs(CLOCK_PROCESS_CPUTIME_ID) < end_ns) hidden_return(1000000);
}

int main(int argc, char** argv) {
  repeat(ClockNs(CLOCK_PROCESS_CPUTIME_ID) + NumberArgument(argc, argv, 1, 300) * 1000000);
  return 0;
}
