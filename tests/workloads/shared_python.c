// usage: shared_python LIBRARY [PYTHON'S ARGUMENT...]
// Runs Python from its shared library, as a server that embeds it does.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char** arguments) {
  void* library = count > 1 ? dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
  int (*run)(int, char**) = library ? dlsym(library, "Py_BytesMain") : NULL;
  if (!run) {
    fprintf(stderr, "cannot load Python: %s\n", dlerror());
    return 1;
  }
  arguments[1] = "/usr/bin/python3";
  return run(count - 1, arguments + 1);
}
