// Looks like a Node whose V8 is too new, and spins until it is killed.
// flags: -rdynamic

int v8dbg_HeapObjectTag = 1;
int major __asm__("_ZN2v88internal7Version6major_E") = 99;
int minor __asm__("_ZN2v88internal7Version6minor_E") = 1;

int main(void) {
  for (volatile unsigned turns = 0;; ++turns) {
  }
}
