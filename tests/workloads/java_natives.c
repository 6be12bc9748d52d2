// The native methods of java/shop/Shapes.java. As a program it does nothing.
// variant libjava_natives.so: gcc -shared -fPIC
#include <stdint.h>
#include <time.h>

// Places in JNI's table of functions, which saves needing a JDK's headers.
enum { kGetStaticMethodId = 113, kCallStaticVoidMethod = 141 };
typedef void* const* const* Jni;

static volatile uint64_t sink;

void Java_shop_Shapes_spinInC(Jni jni, void* type, int64_t steps) {
  (void)jni;
  (void)type;
  for (int64_t i = 0; i < steps; ++i) sink += i;
}

void Java_shop_Shapes_callBack(Jni jni, void* type, int64_t steps) {
  void* (*find)(Jni, void*, const char*, const char*) = (*jni)[kGetStaticMethodId];
  void (*call)(Jni, void*, void*, ...) = (*jni)[kCallStaticVoidMethod];
  call(jni, type, find(jni, type, "calledBack", "(J)V"), steps);
  ++sink;
}

// Its unwind table points to a return address that is none.
#if defined(__x86_64__)
__asm__(
    ".text; .globl Java_shop_Shapes_spinWithoutWayBack\n"
    ".type Java_shop_Shapes_spinWithoutWayBack, @function\n"
    "Java_shop_Shapes_spinWithoutWayBack: .cfi_startproc\n"
    "push $1; 1: dec %rdx; jnz 1b; pop %rdx; ret\n"
    ".cfi_endproc; .size Java_shop_Shapes_spinWithoutWayBack, "
    ".-Java_shop_Shapes_spinWithoutWayBack");
#else
__asm__(
    ".text; .globl Java_shop_Shapes_spinWithoutWayBack\n"
    ".type Java_shop_Shapes_spinWithoutWayBack, %function\n"
    "Java_shop_Shapes_spinWithoutWayBack: .cfi_startproc\n"
    "stp x29, x30, [sp, -16]!; mov x30, 1; 1: subs x2, x2, 1; b.ne 1b; ldp x29, x30, [sp], 16; "
    "ret\n"
    ".cfi_endproc; .size Java_shop_Shapes_spinWithoutWayBack, "
    ".-Java_shop_Shapes_spinWithoutWayBack");
#endif

// Its caller must be interpreted. By turns that frame is its own caller, has random words, and has
// a pointer to the stack for its method.
void Java_shop_Shapes_spoilStack(Jni jni, void* type, double seconds) {
  volatile uint64_t* const frame = *(uint64_t**)__builtin_frame_address(0);
  uint64_t saved[12];
  for (int i = 0; i < 12; ++i) saved[i] = frame[1 - i];
  uint64_t random = 1;
  struct timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  const double end = (double)used.tv_sec + (double)used.tv_nsec / 1e9 + seconds;
  for (int turn = 0; (double)used.tv_sec + (double)used.tv_nsec / 1e9 < end; ++turn) {
    for (int i = 0; i < 12; ++i) {
      random = random * 6364136223846793005u + 1;
      frame[1 - i] = turn % 3 == 1 && random >> 62 == 0 ? random >> 17 : saved[i];
    }
    if (turn % 3 == 0) frame[0] = frame[-1] = (uint64_t)frame;
    if (turn % 3 == 2) frame[-3] = (uint64_t)frame;
    Java_shop_Shapes_spinInC(jni, type, 100000);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  }
  for (int i = 0; i < 12; ++i) frame[1 - i] = saved[i];
}

int main(void) { return 0; }
