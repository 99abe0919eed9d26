/* Preloaded into every process of the slow-commit case: each flush to disk takes 2 ms more, as on a networked disk. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

static int slowly(const char *name, int descriptor) {
    int (*flush)(int) = dlsym(RTLD_NEXT, name);
    usleep(2000);
    return flush(descriptor);
}

int fsync(int descriptor) { return slowly("fsync", descriptor); }
int fdatasync(int descriptor) { return slowly("fdatasync", descriptor); }
