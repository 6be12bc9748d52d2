// Looks like a Node whose V8 is too new, and spins for 0.2 s of CPU time.
// flags: -rdynamic
#include <time.h>

int v8dbg_HeapObjectTag = 1;
int major __asm__("_ZN2v88internal7Version6major_E") = 99;
int minor __asm__("_ZN2v88internal7Version6minor_E") = 1;

int main(void) {
  while (clock() < CLOCKS_PER_SEC / 5) {
  }
  return 0;
}
