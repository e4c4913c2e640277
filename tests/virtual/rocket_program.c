/* Drives a rocket node with raw requests: `rocket_program CASE`. Exits with 1 if a check fails, and with 3 if
 * a case reads wrong data. It runs only under `regcc virtual`, since most cases would harm a board. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "tests/support/sim_task.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

#define CREATE_BO 0xC0186440UL
#define SUBMIT 0x40186441UL
#define PREP_BO 0x40106442UL
#define FINI_BO 0x40086443UL
#define GEM_CLOSE 0x40086409UL

enum { PAGE = 4096, WIDTH = 4, BYTES = 16 * WIDTH, WRONG_DATA = 3, MS = 1000000 };

struct bo {
    uint32_t size, handle;
    uint64_t iova, offset;
    uint8_t *bytes;
};

struct task {
    uint32_t regcmd, count;
};

struct job {
    const struct task *tasks;
    const uint32_t *in, *out;
    uint32_t task_count, task_size, in_count, out_count;
};

/* An open file, with a job that copies `input` to `output`. */
struct lane {
    int fd;
    struct bo guard, commands, input, output;
    struct task task;
    uint32_t in[2];
    struct job job;
};

static void fail(int line, const char *condition)
{
    fprintf(stderr, "line %d: %s is false (errno %d)\n", line, condition, errno);
    exit(1);
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static struct bo create(int fd, uint32_t size)
{
    struct bo bo = {.size = size};
    CHECK(ioctl(fd, CREATE_BO, &bo) == 0);
    bo.bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)bo.offset);
    CHECK(bo.bytes != MAP_FAILED);
    return bo;
}

static void destroy(int fd, const struct bo *bo)
{
    CHECK(munmap(bo->bytes, bo->size) == 0 && ioctl(fd, GEM_CLOSE, (uint32_t[]){bo->handle, 0}) == 0);
}

static void fini(int fd, const struct bo *bo)
{
    CHECK(ioctl(fd, FINI_BO, (uint32_t[]){bo->handle, 0}) == 0);
}

static int prep(int fd, const struct bo *bo, int64_t deadline)
{
    int result = ioctl(fd, PREP_BO, (int64_t[]){bo->handle, deadline});
    return result < 0 ? -errno : result;
}

static void submit(const struct lane *lane)
{
    uint64_t request[] = {(uintptr_t)&lane->job, (uint64_t)sizeof lane->job << 32 | 1, 0};
    CHECK(ioctl(lane->fd, SUBMIT, request) == 0);
}

static void finish(const struct lane *lane)
{
    CHECK(prep(lane->fd, &lane->output, now() + INT64_C(60000) * MS) >= 0);
}

static void run(struct lane *lane)
{
    submit(lane);
    finish(lane);
}

static void load(struct lane *lane, const struct test_task *task)
{
    uint64_t words[TEST_TASK_WORDS];
    uint32_t count = test_task_body(task, words);
    rcc_trailer(words + count, task->enable, 0, 0);
    lane->task = (struct task){(uint32_t)lane->commands.iova, count + RCC_TRAILER_WORDS};
    memset(lane->commands.bytes, 0, PAGE);
    memcpy(lane->commands.bytes, words, lane->task.count * sizeof *words);
    fini(lane->fd, &lane->commands);
}

static struct test_task copy_task(const struct lane *lane)
{
    return test_copy(TEST_I8, WIDTH, 16, (uint32_t)lane->input.iova, (uint32_t)lane->output.iova);
}

static void load_changed(struct lane *lane, enum rcc_reg reg, uint64_t value)
{
    struct test_task task = copy_task(lane);
    test_set_reg(&task, reg, (uint32_t)value);
    load(lane, &task);
}

static void fill(struct lane *lane, int value)
{
    memset(lane->input.bytes, value, BYTES);
    fini(lane->fd, &lane->input);
}

static bool holds(const struct bo *bo, int value)
{
    return bo->bytes[0] == value && memcmp(bo->bytes, bo->bytes + 1, BYTES - 1) == 0;
}

static void expect_output(const struct lane *lane, int value)
{
    if (!holds(&lane->output, value))
        exit(WRONG_DATA);
}

static void open_lane(struct lane *lane)
{
    lane->fd = open("/dev/accel/accel0", O_RDWR);
    CHECK(lane->fd >= 0);
    lane->guard = create(lane->fd, 1);
    lane->commands = create(lane->fd, PAGE);
    lane->input = create(lane->fd, PAGE);
    lane->output = create(lane->fd, PAGE);
    lane->in[0] = lane->commands.handle;
    lane->in[1] = lane->input.handle;
    lane->job = (struct job){&lane->task, lane->in, &lane->output.handle, 1, sizeof lane->task, 2, 1};
    struct test_task task = copy_task(lane);
    load(lane, &task);
    fill(lane, 7);
}

static void close_lane(const struct lane *lane)
{
    destroy(lane->fd, &lane->guard);
    destroy(lane->fd, &lane->commands);
    destroy(lane->fd, &lane->input);
    destroy(lane->fd, &lane->output);
    CHECK(close(lane->fd) == 0);
}

/* Programs that keep the rules */

static void clean(struct lane *lane)
{
    run(lane);
    expect_output(lane, 7);
}

static void three_files(struct lane *first)
{
    struct lane second, third, *lanes[] = {first, &second, &third};
    open_lane(&second);
    open_lane(&third);
    CHECK(first->guard.iova == 0 && third.guard.iova == 0 && third.commands.iova == PAGE);
    for (int value = 1; value < 60; value += 3) {
        for (int i = 0; i < 3; i++) {
            fill(lanes[i], value + i);
            submit(lanes[i]);
        }
        for (int i = 0; i < 3; i++) {
            finish(lanes[i]);
            expect_output(lanes[i], value + i);
        }
    }
    close_lane(&second);
    close_lane(&third);
}

/* Each job copies what the one before it wrote, and only the last is waited for. */
static void *run_relay(void *shared)
{
    enum { JOBS = 8 };
    struct lane lane = *(const struct lane *)shared;
    for (int i = 0; i < JOBS; i++) {
        lane.commands = create(lane.fd, PAGE);
        lane.output = create(lane.fd, PAGE);
        struct test_task task = copy_task(&lane);
        load(&lane, &task);
        lane.job.tasks = &lane.task;
        lane.job.in = (uint32_t[]){lane.commands.handle, lane.input.handle};
        lane.job.out = &lane.output.handle;
        submit(&lane);
        destroy(lane.fd, &lane.commands); /* which the job keeps alive */
        lane.input = lane.output;
    }
    finish(&lane);
    expect_output(&lane, 7);
    return NULL;
}

static void threads(struct lane *lane)
{
    pthread_t ids[3];
    for (size_t i = 0; i < RCC_COUNT(ids); i++)
        CHECK(pthread_create(&ids[i], NULL, run_relay, lane) == 0);
    for (size_t i = 0; i < RCC_COUNT(ids); i++)
        CHECK(pthread_join(ids[i], NULL) == 0);
}

static void reuse(struct lane *lane)
{
    uint64_t iova = lane->output.iova;
    for (int i = 0; i < 500; i++) {
        clean(lane);
        destroy(lane->fd, &lane->output);
        lane->output = create(lane->fd, PAGE);
        CHECK(lane->output.iova == iova && holds(&lane->output, 0));
    }
}

static void polls(struct lane *lane)
{
    submit(lane);
    CHECK(prep(lane->fd, &lane->output, 0) == -EBUSY);
    CHECK(prep(lane->fd, &lane->input, 0) >= 0);
    while (prep(lane->fd, &lane->output, 0) == -EBUSY) {
    }
    expect_output(lane, 7);
}

static void positive_result(struct lane *lane)
{
    submit(lane);
    CHECK(prep(lane->fd, &lane->output, INT64_MAX) > 0);
}

static void errors(struct lane *lane)
{
    uint64_t job = (uintptr_t)&lane->job, size = (uint64_t)sizeof lane->job << 32;
    CHECK(prep(lane->fd, &(struct bo){.handle = 99}, 0) == -ENOENT);
    CHECK(ioctl(lane->fd, FINI_BO, (uint32_t[]){99, 0}) < 0 && errno == ENOENT);
    CHECK(ioctl(lane->fd, FINI_BO, (uint32_t[]){1, 1}) < 0 && errno == EINVAL);
    CHECK(ioctl(lane->fd, PREP_BO, (uint32_t[]){1, 1, 0, 0}) < 0 && errno == EINVAL);
    CHECK(ioctl(lane->fd, SUBMIT, (uint64_t[]){job, size | 1, 1}) < 0 && errno == EINVAL);
    CHECK(ioctl(lane->fd, SUBMIT, (uint64_t[]){job, size / 2 | 1, 0}) < 0 && errno == EINVAL);
    CHECK(ioctl(lane->fd, SUBMIT, (uint64_t[]){0, size | 1, 0}) < 0 && errno == EFAULT);
    CHECK(ioctl(lane->fd, SUBMIT, (uint64_t[]){0, 0, 0}) == 0);
}

/* With the first job hung. */
static void hang(struct lane *lane)
{
    submit(lane);
    CHECK(prep(lane->fd, &lane->output, now() + 100 * MS) == -ETIMEDOUT);
    finish(lane);
    expect_output(lane, 0);
    clean(lane);
}

/* Programs that break one */

static void no_tasks(struct lane *lane)
{
    lane->job.task_count = 0;
    clean(lane);
}

static void unknown_handle(struct lane *lane)
{
    lane->in[1] = 99;
    clean(lane);
}

static void small_task_struct(struct lane *lane)
{
    lane->job.task_size = 4;
    clean(lane);
}

static void no_words(struct lane *lane)
{
    lane->task.count = 0;
    clean(lane);
}

static void unreadable_tasks(struct lane *lane)
{
    lane->job.tasks = NULL;
    clean(lane);
}

static void listed_twice(struct lane *lane)
{
    lane->in[1] = lane->output.handle;
    clean(lane);
}

static void unlisted_commands(struct lane *lane)
{
    lane->in[0] = lane->guard.handle;
    clean(lane);
}

static void writes_an_input(struct lane *lane)
{
    load_changed(lane, DPU_DST_BASE_ADDR, lane->input.iova + BYTES);
    run(lane);
}

static void missed_fini(struct lane *lane)
{
    memset(lane->input.bytes, 9, BYTES);
    run(lane);
    expect_output(lane, 9);
}

static void prep_before_fini(struct lane *lane)
{
    memset(lane->output.bytes, 9, BYTES);
    finish(lane);
    expect_output(lane, 9);
}

static void missed_prep(struct lane *lane)
{
    struct bo other = create(lane->fd, PAGE);
    lane->job.out = (uint32_t[]){lane->output.handle, other.handle};
    lane->job.out_count = 2;
    submit(lane);
    CHECK(prep(lane->fd, &other, INT64_MAX) >= 0);
    expect_output(lane, 7);
}

static void early_rewrite(struct lane *lane)
{
    submit(lane);
    fill(lane, 9);
    finish(lane);
    expect_output(lane, 7);
}

static void relative_deadline(struct lane *lane)
{
    submit(lane);
    CHECK(prep(lane->fd, &lane->output, MS) == -EBUSY);
    finish(lane);
}

static void no_marker(struct lane *lane)
{
    clean(lane);
    clean(lane);
}

/* Each task reads 4 MiB of weights, which takes about 2 ms. */
static void run_matmuls(struct lane *lane, uint32_t count)
{
    enum { K = 4096, N = 1024 };
    struct bo weights = create(lane->fd, K * N);
    struct test_task task = test_matmul(TEST_I8, TEST_I32, 1, K, N, (uint32_t)lane->input.iova,
                                        (uint32_t)weights.iova, (uint32_t)lane->output.iova);
    load(lane, &task);
    struct task tasks[300];
    for (uint32_t i = 0; i < count; i++)
        tasks[i] = lane->task;
    struct lane copy = *lane;
    copy.job.tasks = tasks;
    copy.job.task_count = count;
    copy.job.in = (uint32_t[]){lane->commands.handle, lane->input.handle, weights.handle};
    copy.job.in_count = 3;
    run(&copy);
}

static void long_job(struct lane *lane)
{
    run_matmuls(lane, 300);
}

static void short_job(struct lane *lane)
{
    run_matmuls(lane, 30);
}

static void pooling(struct lane *lane)
{
    struct test_task task = {.enable = RCC_ENABLE_PPU | RCC_ENABLE_PPU_RDMA};
    for (enum rcc_reg reg = 0; reg < RCC_REG_COUNT; reg++)
        task.written[reg] = rcc_regs[reg].offset >= 0x6000 && (rcc_regs[reg].offset & 0xfff) >= 0xc;
    /* The maximum of one pixel of 16 channels. */
    task.values[PPU_DATA_CUBE_IN_CHANNEL] = task.values[PPU_DATA_CUBE_OUT_CHANNEL] = 15;
    task.values[PPU_RDMA_CUBE_IN_CHANNEL] = 15;
    task.values[PPU_OPERATION_MODE_CFG] = 0x11;
    task.values[PPU_RDMA_DATA_FORMAT] = 1;
    task.values[PPU_RDMA_SRC_BASE_ADDR] = (uint32_t)lane->input.iova;
    task.values[PPU_DST_BASE_ADDR] = (uint32_t)lane->output.iova;
    test_set_reg(&task, PPU_S_POINTER, 0xe);
    test_set_reg(&task, PPU_RDMA_S_POINTER, 0xe);
    load(lane, &task);
    run(lane);
    CHECK(lane->output.bytes[15] == 7);
}

static void no_trailer(struct lane *lane)
{
    lane->task.count -= RCC_TRAILER_WORDS;
    clean(lane);
}

/* Two jobs fill both register groups; the third leaves a register out. */
static void inherits_registers(struct lane *lane)
{
    for (int value = 1; value <= 3; value++) {
        struct test_task task = copy_task(lane);
        task.written[DPU_DST_BASE_ADDR] = value < 3;
        load(lane, &task);
        fill(lane, value);
        run(lane);
        expect_output(lane, value);
    }
}

static void writes_pointer(struct lane *lane)
{
    load_changed(lane, CNA_S_POINTER, 0xe);
    clean(lane);
}

static void unpatched_address(struct lane *lane)
{
    load_changed(lane, DPU_DST_BASE_ADDR, 0);
    clean(lane);
}

static void foreign_address(struct lane *lane)
{
    struct lane other;
    open_lane(&other);
    load_changed(lane, DPU_RDMA_SRC_BASE_ADDR, create(other.fd, PAGE).iova);
    clean(lane);
}

static void early_close(struct lane *lane)
{
    submit(lane);
}

#define CASE(name)  \
    {               \
#name, name \
    }
static const struct {
    const char *name;
    void (*run)(struct lane *lane);
} cases[] = {
    CASE(clean),
    CASE(three_files),
    CASE(threads),
    CASE(reuse),
    CASE(polls),
    CASE(positive_result),
    CASE(errors),
    CASE(hang),
    CASE(no_tasks),
    CASE(unknown_handle),
    CASE(small_task_struct),
    CASE(no_words),
    CASE(unreadable_tasks),
    CASE(listed_twice),
    CASE(unlisted_commands),
    CASE(writes_an_input),
    CASE(missed_fini),
    CASE(prep_before_fini),
    CASE(missed_prep),
    CASE(early_rewrite),
    CASE(relative_deadline),
    CASE(no_marker),
    CASE(long_job),
    CASE(short_job),
    CASE(pooling),
    CASE(no_trailer),
    CASE(inherits_registers),
    CASE(writes_pointer),
    CASE(unpatched_address),
    CASE(foreign_address),
    CASE(early_close),
};

int main(int argc, char **argv)
{
    CHECK(argc == 2 && getenv("REGCC_VIRTUAL_rocket"));
    size_t i = 0;
    while (i < RCC_COUNT(cases) && strcmp(cases[i].name, argv[1]) != 0)
        i++;
    CHECK(i < RCC_COUNT(cases));
    struct lane lane;
    open_lane(&lane);
    cases[i].run(&lane);
    close_lane(&lane);
    return 0;
}
