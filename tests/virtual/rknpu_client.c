/* A program that drives rknpu with raw requests. Its one argument names a scenario: a correct run, or one
 * that breaks a rule. The status is 0 for right results, WRONG_DATA, or CALL_FAILED after printing the error.
 * It runs only under `regcc virtual`, since most scenarios would harm a board. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/support/sim_task.h"

#define ACTION 0xC0086440
#define SUBMIT 0xC0686441
#define CREATE 0xC0306442
#define OLD_CREATE 0xC0286442
#define MAP 0xC0106443
#define DESTROY 0xC0106444
#define SYNC 0xC0206445
#define IMPORT 0xC00C642E

enum { WRONG_DATA = 3, CALL_FAILED = 4, TO_DEVICE = 1, FROM_DEVICE = 2, BYTES = 256, TASK_BYTES = 2048 };

struct create {
    uint32_t handle, flags;
    uint64_t size, object, iova, sram;
    uint32_t domain, cores;
};

struct buffer {
    struct create is;
    uint8_t *bytes;
};

struct task {
    uint32_t unused[3], mask, clear, status, words, offset;
    uint64_t address;
};

struct submit {
    uint32_t flags, timeout, start, count, counter, priority;
    uint64_t tasks, domain, base, elapsed;
    uint32_t cores, fence, ranges[5][2];
};

static const char *scenario;
static bool is_known;
static int device;
static uint32_t domain;
static struct buffer input, output, commands, tasks;

static bool is(const char *name)
{
    bool matches = !strcmp(scenario, name);
    is_known |= matches;
    return matches;
}

static void must(bool worked, const char *what)
{
    if (!worked) {
        printf("%s: %s\n", what, strerrorname_np(errno));
        exit(CALL_FAILED);
    }
}

static void sync_range(const struct buffer *buffer, int direction, uint64_t offset, uint64_t size)
{
    must(ioctl(device, SYNC, (uint64_t[]){direction, buffer->is.object, offset, size}) == 0, "sync");
}

static void sync_all(const struct buffer *buffer, int direction)
{
    sync_range(buffer, direction, 0, buffer->is.size);
}

static struct buffer allocate(uint64_t size, uint32_t flags)
{
    struct buffer buffer = {.is = {.flags = flags, .size = size, .domain = domain}};
    must(ioctl(device, is("short-struct") ? OLD_CREATE : CREATE, &buffer.is) == 0, "create");
    uint64_t map[2] = {buffer.is.handle};
    must(ioctl(device, MAP, map) == 0, "map");
    buffer.bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, device, (off_t)map[1]);
    must(buffer.bytes != MAP_FAILED, "mmap");
    return buffer;
}

static void release(const struct buffer *buffer)
{
    munmap(buffer->bytes, buffer->is.size);
    must(ioctl(device, DESTROY, (uint64_t[]){buffer->is.handle, 0}) == 0, "destroy");
}

static struct task *entry(int index)
{
    return (struct task *)tasks.bytes + index;
}

/* Fills a slot of the commands and its entry. `extra` is one more word. A linked task is followed by its
 * like. */
static void put(int index, struct test_task task, uint64_t extra, bool linked)
{
    uint64_t *words = memset(commands.bytes + index * TASK_BYTES, 0, TASK_BYTES);
    uint32_t address = (uint32_t)commands.is.iova + index * TASK_BYTES, count = test_task_body(&task, words);
    words[count++] = extra;
    rcc_trailer(words + count, task.enable, address + TASK_BYTES, linked ? count + RCC_TRAILER_WORDS : 0);
    *entry(index) = (struct task){.mask = 0x300, .words = count, .address = address};
    sync_range(&commands, TO_DEVICE, index * TASK_BYTES, TASK_BYTES);
}

static struct test_task copy(uint64_t from, uint64_t to)
{
    return test_copy(TEST_I8, BYTES / 16, 16, (uint32_t)from, (uint32_t)to);
}

static struct submit job(int core, uint32_t first, uint32_t count)
{
    struct submit submit = {.flags = 5,
                            .timeout = 6000,
                            .count = count,
                            .tasks = tasks.is.object,
                            .domain = domain,
                            .cores = 1U << core};
    submit.ranges[core][0] = first;
    submit.ranges[core][1] = count;
    return submit;
}

static void run(struct submit submit)
{
    must(ioctl(device, SUBMIT, &submit) == 0, "submit");
}

static void *run_on_thread(void *submit)
{
    if (ioctl(device, SUBMIT, submit) != 0)
        printf("thread: %s\n", strerrorname_np(errno));
    return NULL;
}

static void set_up(void)
{
    sigset_t all;
    sigfillset(&all);
    if (!is("10") && !is("alarm"))
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    device = open(is("1")        ? "/dev/dri/card0"
                  : is("render") ? "/dev/dri/renderD129"
                                 : "/dev/dri/card1",
                  O_RDWR);
    must(device >= 0, "open");
    domain = is("17") || is("domain") ? 15 : 0;
    uint64_t size = getenv("LARGE") ? 32 << 20 : 8192;
    input = allocate(size, is("3") ? 0x402 : 0x403);
    output = allocate(size, 0x403);
    commands = allocate((is("long") ? 4100 : 16) * TASK_BYTES, 0x403);
    tasks = allocate((is("long") ? 4100 : 16) * sizeof(struct task), is("3-tasks") ? 0x403 : 0x40b);
    sync_all(&input, TO_DEVICE);
    if (!is("4"))
        sync_all(&output, TO_DEVICE);
    for (int i = 0; i < BYTES; i++)
        input.bytes[i] = (uint8_t)(i + 1);
    sync_range(&input, TO_DEVICE, 0, is("5") ? BYTES - 64 : BYTES);
    put(0, copy(input.is.iova, output.is.iova), 0, false);
    if (is("domain"))
        usleep(2000);
}

static void three_threads(void)
{
    pthread_t threads[3];
    struct submit submits[3];
    for (int core = 0; core < 3; core++)
        put(core, copy(input.is.iova, output.is.iova + core * BYTES), 0, false);
    for (int core = 0; core < 3; core++) {
        submits[core] = job(core, core, 1);
        pthread_create(&threads[core], NULL, run_on_thread, &submits[core]);
    }
    for (int core = 0; core < 3; core++)
        pthread_join(threads[core], NULL);
}

/* Core 1 copies `from` to `to` while core 0 writes the output. */
static void two_cores(uint64_t from, uint64_t to)
{
    put(1, copy(from, to), 0, false);
    struct submit submit = job(0, 0, 1);
    submit.cores = 3;
    submit.ranges[1][0] = submit.ranges[1][1] = 1;
    run(submit);
}

/* With --hang-job 1, two jobs share a task entry for as long as the first hangs. */
static void share_an_entry(void)
{
    pthread_t thread;
    struct submit first = job(0, 0, 1);
    pthread_create(&thread, NULL, run_on_thread, &first);
    run(job(1, 0, 1));
    pthread_join(thread, NULL);
}

/* With --hang-job 1, the second job still waits in the driver when the first times out. */
static void queue_behind_a_hang(void)
{
    pthread_t thread;
    struct submit first = job(1, 0, 1);
    put(1, copy(input.is.iova, output.is.iova), 0, false);
    pthread_create(&thread, NULL, run_on_thread, &first);
    run(job(1, 1, 1));
    pthread_join(thread, NULL);
}

static void *run_for_a_while(void *unused)
{
    for (int i = 0; i < 2000; i++)
        run(job(0, 0, 1));
    return unused;
}

static void unmap_under_jobs(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_for_a_while, NULL);
    for (uint64_t map[2] = {input.is.handle}; pthread_tryjoin_np(thread, NULL) != 0; usleep(100)) {
        must(ioctl(device, MAP, map) == 0, "map");
        munmap(mmap(NULL, 4096, PROT_READ, MAP_SHARED, device, (off_t)map[1]), 4096);
    }
}

static void two_weight_buffers(void)
{
    uint32_t in = (uint32_t)input.is.iova, out = (uint32_t)output.is.iova;
    put(0, test_matmul(TEST_I8, TEST_I32, 1, 32, 32, in, in + 4096, out), 0, true);
    put(1, test_matmul(TEST_I8, TEST_I32, 1, 32, 32, in, out + 4096, out), 0, false);
    run(job(0, 0, 2));
}

/* With --timed, two cores fetch fp16 weights at once. */
static void fetch_weights_together(void)
{
    uint32_t in = (uint32_t)input.is.iova, out = (uint32_t)output.is.iova;
    put(1, test_matmul(TEST_F16, TEST_F32, 4, 32, 32, in, in + 4096, out + 1024), 0, false);
    put(2, test_matmul(TEST_F16, TEST_F32, 4, 32, 32, in, (is("21") ? out : in) + 4096, out + 2048), 0,
        false);
    pthread_t thread;
    struct submit first = job(1, 1, 1);
    pthread_create(&thread, NULL, run_on_thread, &first);
    run(job(2, 2, 1));
    pthread_join(thread, NULL);
    run(job(0, 0, 1));
}

static void *sync_for_a_while(void *unused)
{
    for (int i = 0; i < 2000; i++)
        sync_range(&output, TO_DEVICE | FROM_DEVICE, 0, BYTES);
    return unused;
}

/* With --timed, one thread stores to a page while another syncs the page before. */
static void store_beside_a_sync(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sync_for_a_while, NULL);
    for (volatile uint32_t *counter = (uint32_t *)(output.bytes + 4096);
         pthread_tryjoin_np(thread, NULL) != 0; usleep(10))
        ++*counter;
    run(job(0, 0, 1));
}

static void lut_in_a_chain(void)
{
    struct test_task task = copy(input.is.iova, output.is.iova);
    test_set_reg(&task, DPU_LUT_ACCESS_CFG, 0x20000);
    put(0, task, rcc_word(DPU_LUT_ACCESS_DATA, 1), true);
    put(1, task, 0, false);
    run(job(0, 0, 2));
}

/* Each register group is written by one submit, and the third relies on that. */
static void inherit_registers(void)
{
    run(job(0, 0, 1));
    run(job(0, 0, 1));
    struct test_task task = copy(input.is.iova, output.is.iova);
    task.written[DPU_DST_BASE_ADDR] = false;
    put(0, task, 0, false);
}

/* Only the last task, which a second start reaches, writes the result. */
static void long_chain(void)
{
    for (int i = 0; i < 4100; i++)
        put(i, copy(input.is.iova, output.is.iova + (i < 4099 ? BYTES : 0)), 0, i < 4099);
    run(job(0, 0, 4100));
}

/* Stores the same bytes as before over what a job has since written, with no invalidate between. */
static void store_again(void)
{
    put(1, copy(input.is.iova + BYTES, input.is.iova), 0, false);
    run(job(0, 1, 1));
    for (int i = 0; i < BYTES; i++)
        input.bytes[i] = (uint8_t)(i + 1);
    sync_all(&input, TO_DEVICE);
}

static void import(off_t size)
{
    int memory = memfd_create("import", 0);
    must(ftruncate(memory, size) == 0 && write(memory, input.bytes, BYTES) == BYTES, "memfd");
    uint32_t prime[3] = {0, 0, (uint32_t)memory};
    must(ioctl(device, IMPORT, prime) == 0, "import");
    struct create query = {.handle = prime[0]};
    must(ioctl(device, CREATE, &query) == 0, "query");
    put(0, copy(query.iova, output.is.iova), 0, false);
    close(memory);
}

static void ignore(int signal)
{
    (void)signal;
}

static void prepare(struct submit *submit)
{
    if (is("three-pages"))
        printf("three pages start at 0x%x\n", (unsigned)allocate(12288, 0x403).is.iova);
    if (is("2"))
        ioctl(device, CREATE, &input.is);
    if (is("5-line"))
        output.bytes[0] = 0x55;
    if (is("wide-sync"))
        output.bytes[4096] = 0x55, sync_range(&output, FROM_DEVICE, 0, BYTES);
    if (is("6"))
        put(0, copy(input.is.iova, 0x1000), 0, false);
    if (is("6-sign"))
        entry(0)->address = (uint64_t)(int32_t)entry(0)->address;
    if (is("7"))
        submit->cores = 0;
    if (is("8"))
        submit->ranges[0][1] = 2, entry(1)->mask = 0x300;
    if (is("8-mask"))
        entry(0)->mask = 0x100;
    if (is("8-trailer"))
        entry(0)->words += RCC_TRAILER_WORDS;
    if (is("9"))
        submit->flags |= 2;
    if (is("12"))
        inherit_registers();
    if (is("15"))
        put(0, copy(input.is.iova, output.is.iova), rcc_word(CNA_S_POINTER, 0xe), false);
    if (is("16"))
        run(*submit), ioctl(device, ACTION, (uint32_t[]){6, 0});
    if (is("16-retry"))
        for (entry(0)->words = 2;
             ioctl(device, SUBMIT, &(struct submit[]){*submit}) != 0 && submit->timeout-- > 5990;)
            continue;
    if (is("17"))
        ioctl(device, ACTION, (uint32_t[]){25, 0});
    if (is("18") || is("import"))
        import(is("18") ? 17 << 20 : 4096);
    if (is("store-again"))
        store_again();
    if (is("mask-5"))
        submit->cores = 5, submit->ranges[2][1] = 1;
    if (is("alarm")) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    }
}

static void work(void)
{
    static const struct {
        const char *name;
        void (*work)(void);
    } others[] = {{"threads", three_threads},
                  {"long", long_chain},
                  {"11", unmap_under_jobs},
                  {"11-entry", share_an_entry},
                  {"13", lut_in_a_chain},
                  {"19", two_weight_buffers},
                  {"20", queue_behind_a_hang},
                  {"21", fetch_weights_together},
                  {"same-weights", fetch_weights_together},
                  {"store-beside", store_beside_a_sync}};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (is(others[i].name)) {
            others[i].work();
            return;
        }
    }
    struct submit submit = job(0, 0, 1);
    prepare(&submit);
    if (is("14") || is("two-cores"))
        two_cores(is("14") ? output.is.iova : input.is.iova, output.is.iova + BYTES);
    else if (is("order"))
        two_cores(input.is.iova + BYTES, output.is.iova);
    else
        run(submit);
}

int main(int argc, char **argv)
{
    if (!getenv("REGCC_VIRTUAL_soc")) {
        fputs("run this under 'regcc virtual'\n", stderr);
        return EXIT_FAILURE;
    }
    scenario = argv[argc - 1];
    set_up();
    printf("first buffer ends at 0x%llx\n", (unsigned long long)input.is.iova + input.is.size - 1);
    work();
    if (!is("no-invalidate"))
        sync_all(&output, TO_DEVICE | FROM_DEVICE);
    bool right = true;
    for (int i = is("threads") ? 3 : is("two-cores") ? 2 : 1; i-- > 0;)
        right &= !memcmp(output.bytes + i * BYTES, input.bytes, BYTES);
    release(&input);
    release(&output);
    release(&commands);
    if (!is("leak")) {
        release(&tasks);
        close(device);
    }
    if (!is("clean") && !is_known) {
        fprintf(stderr, "there is no scenario '%s'\n", scenario);
        return EXIT_FAILURE;
    }
    return right ? 0 : WRONG_DATA;
}
