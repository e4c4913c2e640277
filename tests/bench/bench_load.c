/* Loading a 200 MB bundle, against a plain read of the same file into fresh memory. The file is cached. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "regcc/compiler.h"
#include "regcc/simulator.h"

enum { LAYERS = 24, WIDTH = 2048, ROUNDS = 7, TARGET_RATIO = 2 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool write_graph(const char *path)
{
    FILE *out = fopen(path, "w");
    if (!out)
        return false;
    fprintf(out, "input v0: f16[4, %d]\n", WIDTH);
    for (int i = 1; i <= LAYERS; i++) {
        fprintf(out, "weight w%d: f16[%d, %d] = random(%d, 0.02)\n", i, WIDTH, WIDTH, i);
        fprintf(out, "%sv%d = relu(v%d @ w%d)\n", i == LAYERS ? "output " : "", i, i - 1, i);
    }
    return !fclose(out);
}

static bool write_bundle(const char *path)
{
    regcc_compiler *compiler = regcc_compiler_create();
    bool written = compiler && write_graph("load.rcg") && regcc_compile_file(compiler, "load.rcg", path);
    if (compiler && !written)
        fputs(regcc_compiler_diagnostics(compiler), stderr);
    regcc_compiler_destroy(compiler);
    remove("load.rcg");
    return written;
}

/* These two give seconds, or infinity at a failure. Neither counts giving the memory back. */
static double time_read(const char *path, size_t size)
{
    double start = now();
    FILE *file = fopen(path, "rb");
    void *bytes = malloc(size);
    double seconds = file && bytes && fread(bytes, 1, size, file) == size ? now() - start : INFINITY;
    free(bytes);
    if (file)
        fclose(file);
    return seconds;
}

static double time_load(regcc_device *device, const char *path)
{
    regcc_model *model;
    regcc_error error;
    double start = now();
    if (regcc_model_load(device, path, &model, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return INFINITY;
    }
    double seconds = now() - start;
    regcc_model_destroy(model);
    return seconds;
}

static bool meets_target(const char *path)
{
    struct stat facts;
    regcc_device *device;
    if (stat(path, &facts) || regcc_device_open_simulator(NULL, &device, NULL))
        return false;
    double reading = INFINITY, loading = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        reading = fmin(reading, time_read(path, (size_t)facts.st_size));
        loading = fmin(loading, time_load(device, path));
    }
    regcc_device_close(device);
    printf("%.0f MB: read %.1f ms, load %.1f ms, ratio %.2f (target %d)\n", (double)facts.st_size / 1e6,
           reading * 1e3, loading * 1e3, loading / reading, TARGET_RATIO);
    return isfinite(reading) && loading <= TARGET_RATIO * reading;
}

int main(void)
{
    char folder[] = "/tmp/regcc-bench-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder)) {
        perror(folder);
        return 1;
    }
    bool met = write_bundle("load.rcb") && meets_target("load.rcb");
    remove("load.rcb");
    rmdir(folder);
    return !met;
}
