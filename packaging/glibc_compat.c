// What Debian 12's programs and libraries use of the C library, and glibc 2.28 lacks. A release
// loads this before the host's C library, whatever its version. See packaging/bundle.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <locale.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Starting

typedef void Constructor(int, char**, char**);
typedef int StartMain(void*, int, char**, Constructor*, void*, void*, void*);

static void RunProgramConstructors(int argc, char** argv, char** environment) {
  const struct link_map* program = _r_debug.r_map;
  uintptr_t first = 0, array = 0, bytes = 0;
  for (const ElfW(Dyn)* entry = program->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_INIT) first = program->l_addr + entry->d_un.d_ptr;
    if (entry->d_tag == DT_INIT_ARRAY) array = program->l_addr + entry->d_un.d_ptr;
    if (entry->d_tag == DT_INIT_ARRAYSZ) bytes = entry->d_un.d_val;
  }
  if (first != 0) ((Constructor*)first)(argc, argv, environment);
  for (size_t i = 0; i < bytes / sizeof(Constructor*); ++i) {
    ((Constructor**)array)[i](argc, argv, environment);
  }
}

// A program that was linked for 2.34 passes no `init`, and an older glibc then runs no constructor.
int __libc_start_main(void* main, int argc, char** argv, Constructor* init, void* fini,
                      void* loader_fini, void* stack_end) {
  StartMain* start = (StartMain*)dlsym(RTLD_NEXT, "__libc_start_main");
  return start(main, argc, argv, init ? init : RunProgramConstructors, fini, loader_fini,
               stack_end);
}

// Zero is always safe: it only makes libstdc++ count references atomically.
char __libc_single_threaded = 0;

// Exceptions

struct Search {
  uintptr_t address;
  struct dl_find_object* result;
};

static int SearchObject(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size;
  const struct Search* search = data;
  struct dl_find_object found = {0};
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &object->dlpi_phdr[i];
    const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_GNU_EH_FRAME) found.dlfo_eh_frame = (void*)start;
    if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz) {
      found.dlfo_map_start = (void*)start;
      found.dlfo_map_end = (void*)(start + segment->p_memsz);
    }
  }
  *search->result = found;
  return found.dlfo_map_end != NULL;
}

// For libgcc's unwinder, which reads only dlfo_eh_frame.
int _dl_find_object(void* address, struct dl_find_object* result) {
  struct Search search = {(uintptr_t)address, result};
  return dl_iterate_phdr(SearchObject, &search) ? 0 : -1;
}

// System calls. On x86-64 and arm64, the kernel's struct stat is the C library's.

static int StatAt(int folder, const char* path, void* info, int flags) {
  return (int)syscall(SYS_newfstatat, folder, path, info, flags);
}

int fstatat(int folder, const char* path, void* info, int flags) {
  return StatAt(folder, path, info, flags);
}
int stat(const char* path, void* info) { return StatAt(AT_FDCWD, path, info, 0); }
int lstat(const char* path, void* info) {
  return StatAt(AT_FDCWD, path, info, AT_SYMLINK_NOFOLLOW);
}
int fstat(int fd, void* info) { return (int)syscall(SYS_fstat, fd, info); }

int fstatat64(int, const char*, void*, int) __attribute__((alias("fstatat")));
int stat64(const char*, void*) __attribute__((alias("stat")));
int lstat64(const char*, void*) __attribute__((alias("lstat")));
int fstat64(int, void*) __attribute__((alias("fstat")));

pid_t gettid(void) { return (pid_t)syscall(SYS_gettid); }
ssize_t getdents64(int fd, void* buffer, size_t size) {
  return syscall(SYS_getdents64, fd, buffer, size);
}
int close_range(unsigned first, unsigned last, int flags) {
  return (int)syscall(SYS_close_range, first, last, flags);
}
int fsopen(const char* type, unsigned flags) { return (int)syscall(SYS_fsopen, type, flags); }
int fsconfig(int fd, unsigned command, const char* key, const void* value, int extra) {
  return (int)syscall(SYS_fsconfig, fd, command, key, value, extra);
}
int fsmount(int fd, unsigned flags, unsigned attributes) {
  return (int)syscall(SYS_fsmount, fd, flags, attributes);
}

uint32_t arc4random(void) {
  uint32_t value = 0;
  while (getrandom(&value, sizeof value, 0) != sizeof value) {
    if (errno != EINTR) abort();
  }
  return value;
}

// Waiting

typedef int ClockWait(pthread_cond_t*, pthread_mutex_t*, clockid_t, const struct timespec*);
static ClockWait* host_clock_wait;
static pthread_once_t host_clock_wait_once = PTHREAD_ONCE_INIT;

static void FindHostClockWait(void) {
  host_clock_wait = (ClockWait*)dlsym(RTLD_NEXT, "pthread_cond_clockwait");
}

// Before glibc 2.30 this waits by the wall clock, as std::condition_variable does there.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const struct timespec* deadline) {
  pthread_once(&host_clock_wait_once, FindHostClockWait);
  if (host_clock_wait != NULL) return host_clock_wait(condition, mutex, clock, deadline);
  const long second = 1000000000;
  struct timespec now, wall;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &wall);
  const long nanoseconds = second + wall.tv_nsec + deadline->tv_nsec - now.tv_nsec;
  wall.tv_sec += deadline->tv_sec - now.tv_sec + nanoseconds / second - 1;
  wall.tv_nsec = nanoseconds % second;
  return pthread_cond_timedwait(condition, mutex, &wall);
}

// Names. packaging/bundle takes both lists from the C library's headers. For the linter:
// flags: -DERROR_NAMES=0 -DSIGNAL_NAMES=0

static const char* const kErrorNames[] = {"0", ERROR_NAMES};
static const char* const kSignalNames[] = {SIGNAL_NAMES};

const char* strerrorname_np(int error) {
  return (size_t)error < sizeof kErrorNames / sizeof *kErrorNames ? kErrorNames[error] : NULL;
}

const char* strerrordesc_np(int error) {
  // The C locale is a constant, which needs no freeing.
  return strerrorname_np(error) ? strerror_l(error, newlocale(LC_ALL_MASK, "C", NULL)) : NULL;
}

const char* sigabbrev_np(int signal) {
  return (size_t)signal < sizeof kSignalNames / sizeof *kSignalNames ? kSignalNames[signal] : NULL;
}

// DNS, for the libraries below libdebuginfod. Before glibc 2.34 the names start with "__".

static void* FindResolver(const char* old_name) {
  void* function = dlsym(RTLD_NEXT, old_name + strlen("__"));
  return function ? function : dlsym(dlopen("libresolv.so.2", RTLD_NOW), old_name);
}

int dn_expand(const void* message, const void* end, const void* name, char* text, int size) {
  return ((__typeof__(dn_expand)*)FindResolver("__dn_expand"))(message, end, name, text, size);
}
int res_query(const char* name, int class, int type, void* answer, int size) {
  return ((__typeof__(res_query)*)FindResolver("__res_query"))(name, class, type, answer, size);
}
int res_nsearch(void* state, const char* name, int class, int type, void* answer, int size) {
  __typeof__(res_nsearch)* search = (__typeof__(res_nsearch)*)FindResolver("__res_nsearch");
  return search(state, name, class, type, answer, size);
}
