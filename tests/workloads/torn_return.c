// torn_return MILLISECONDS: spends that much CPU time in system calls that `half_written` makes
// while the low byte of its return address is 0. So it is for a moment while the kernel sets a
// uretprobe. The address then leads to `bystander`, which never runs. Only for x86-64.
#include "tests/workloads/workload.h"

#if defined(__x86_64__)
void caller(long turns);
__asm__(
    ".text\n"
    ".type half_written, @function\n"
    "half_written:\n"
    "  .cfi_startproc\n"
    "  mov (%rsp), %rsi\n"
    "  movb $0, (%rsp)\n"
    "1:mov $110, %eax\n"  // getppid
    "  syscall\n"
    "  dec %rdi\n"
    "  jnz 1b\n"
    "  mov %rsi, (%rsp)\n"
    "  ret\n"
    "  .cfi_endproc\n"
    ".size half_written, . - half_written\n"
    ".type bystander, @function\n"
    "bystander:\n"
    "  .cfi_startproc\n"
    "  .fill 16, 1, 0x90\n"
    "  .balign 256, 0x90\n"
    "  .cfi_endproc\n"
    ".size bystander, . - bystander\n"
    ".type caller, @function\n"
    "caller:\n"
    "  .cfi_startproc\n"
    "  call half_written\n"
    "  ret\n"
    "  .cfi_endproc\n"
    ".size caller, . - caller\n");
#else
static void caller(long turns) { (void)turns; }
#endif

int main(int argc, char** argv) {
  const int64_t end_ns =
      ClockNs(CLOCK_PROCESS_CPUTIME_ID) + NumberArgument(argc, argv, 1, 300) * 1000000;
  while (ClockNs(CLOCK_PROCESS_CPUTIME_ID) < end_ns) caller(10000);
  return 0;
}
