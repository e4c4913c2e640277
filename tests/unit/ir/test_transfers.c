#include <string.h>

#include "ir/base/numbers.h"
#include "ir/bundle/syncs.h"
#include "tests/support/small_schedule.h"
#include "tests/support/support.h"

#define IO(offset, length) small_run(RCC_BUFFER_IO, offset, length)
#define SCRATCH(offset, length) small_run(RCC_BUFFER_SCRATCH, offset, length)

enum { TO_HOST = 1 << RCC_HOST };

static void assert_only_transfer(const struct small_schedule *s, size_t stage, struct rcc_transfer expected)
{
    assert_int_equal(s->entry->stages.items[stage].transfers.count, 1);
    assert_memory_equal(s->entry->stages.items[stage].transfers.items, &expected, sizeof expected);
}

static void an_input_is_synced_once_with_its_padding(void **state)
{
    (void)state;
    struct small_schedule s;
    small_start(&s, 4096);
    small_add_input(&s, 0, 600);
    for (int core = 0; core < RCC_CORES; core++) {
        small_add_stage(&s);
        small_add_copy(&s, core, IO(256 * core, 256), SCRATCH(256 * core, 256));
    }
    rcc_plan_transfers(&s.ctx, &s.schedule, s.entry);
    assert_int_equal(s.entry->stages.count, 3);
    /* Each core gets only its own part, and on rknpu one call serves them all. */
    const struct rcc_stage *first = s.entry->stages.items;
    assert_int_equal(first->transfers.count, RCC_CORES);
    for (int core = 0; core < RCC_CORES; core++) {
        struct rcc_transfer expected = {IO(256 * core, 256), RCC_HOST, 1U << core};
        assert_memory_equal(&first->transfers.items[core], &expected, sizeof expected);
    }
    assert_int_equal(rcc_count_syncs(first->transfers.items, first->transfers.count).calls, 1);
    assert_int_equal(s.entry->stages.items[1].transfers.count + s.entry->stages.items[2].transfers.count, 0);
    rcc_arena_free(&s.ctx.arena);
}

static void a_column_tile_returns_as_one_strided_region(void **state)
{
    (void)state;
    struct small_schedule s;
    small_start(&s, 1 << 20);
    small_add_output(&s, 0, 1000 * 512);
    small_add_stage(&s);
    struct rcc_region tile = {RCC_BUFFER_IO, 0, 128, 128, 1000, 512};
    small_add_copy(&s, 1, (struct rcc_region){RCC_BUFFER_WEIGHTS, 0, 0, 128, 1000, 128}, tile);
    for (int again = 0; again < 2; again++) {
        rcc_plan_transfers(&s.ctx, &s.schedule, s.entry);
        assert_int_equal(s.entry->stages.count, 2);
        assert_int_equal(s.entry->stages.items[0].transfers.count, 0);
        assert_only_transfer(&s, 1, (struct rcc_transfer){tile, 1, TO_HOST});
    }
    rcc_arena_free(&s.ctx.arena);
}

/* Its first and last bytes are at the edges of cache lines, but its lines end inside some. */
static void a_column_tile_of_a_map_needs_the_lines_that_it_writes_in_part(void **state)
{
    (void)state;
    struct small_schedule s;
    small_start(&s, 4096);
    small_add_stage(&s);
    small_add_copy(&s, 0, small_run(RCC_BUFFER_WEIGHTS, 0, 128), SCRATCH(0, 128));
    small_add_stage(&s);
    small_add_task(&s, 1,
                   (struct rcc_task){.kind = RCC_KIND_POOL,
                                     .in = RCC_F16,
                                     .out = RCC_F16,
                                     .geometry = {2, 2, 8, 8, RCC_UNIT_WINDOW, .depthwise = true},
                                     .a = {{RCC_BUFFER_WEIGHTS, 0}, RCC_CUBE, 12, 6},
                                     .c = {{RCC_BUFFER_SCRATCH, 0}, RCC_CUBE, 12, 6}});
    rcc_plan_transfers(&s.ctx, &s.schedule, s.entry);
    assert_only_transfer(&s, 1, (struct rcc_transfer){SCRATCH(0, 128), 0, 2});
    rcc_arena_free(&s.ctx.arena);
}

static void destinations_share_a_transfer_far_into_a_huge_buffer(void **state)
{
    (void)state;
    struct small_schedule s;
    small_start(&s, INT64_C(1) << 36);
    struct rcc_region far = SCRATCH((INT64_C(1) << 35) - 128, 256);
    small_add_stage(&s);
    small_add_copy(&s, 0, small_run(RCC_BUFFER_WEIGHTS, 0, 256), far);
    small_add_stage(&s);
    for (int place = 0; place <= RCC_HOST; place++)
        small_add_copy(&s, place, far, SCRATCH(256 * place, 256));
    rcc_plan_transfers(&s.ctx, &s.schedule, s.entry);
    assert_int_equal(s.entry->stages.count, 2);
    assert_only_transfer(&s, 1, (struct rcc_transfer){far, 0, 2 | 4 | TO_HOST});
    rcc_arena_free(&s.ctx.arena);
}

static void dirty_lines_are_written_back_for_the_next_run(void **state)
{
    (void)state;
    struct small_schedule s;
    small_start(&s, 4096);
    small_add_stage(&s);
    small_add_copy(&s, 0, small_run(RCC_BUFFER_WEIGHTS, 0, 64), SCRATCH(64, 64));
    small_add_stage(&s);
    small_add_copy(&s, RCC_HOST, small_run(RCC_BUFFER_TABLES, 0, 256), SCRATCH(0, 256));
    rcc_plan_transfers(&s.ctx, &s.schedule, s.entry);
    assert_int_equal(s.entry->stages.count, 3);
    assert_int_equal(s.entry->stages.items[1].transfers.count, 0);
    assert_only_transfer(&s, 2, (struct rcc_transfer){SCRATCH(64, 64), RCC_HOST, 0});
    rcc_arena_free(&s.ctx.arena);
}

/* The property test plays random schedules on a machine that has both drivers' troubles at once: each place
 * has its own copy of every atom, and the host has a write-back cache. An atom holds the number of its write.
 */

enum { SIZE = 2048 + 32, ATOMS = SIZE / RCC_ATOM_BYTES, INPUT = 400, PADDED_INPUT = 640, OUTPUT = 1024 };
enum { ENTRIES = 3, STAGES = 6, TRIES = 8, UNDEFINED = 0 };

struct copy {
    int place;
    struct rcc_region from, to;
};

struct machine {
    struct {
        int latest[ATOMS], held[RCC_HOST + 1][ATOMS];
        bool is_dirty[ATOMS];
    } buffers[RCC_BUFFER_KIND_COUNT];
    int writes, checked_reads;
    uint64_t seed, draws;
    struct copy copies[ENTRIES][STAGES][TRIES];
    int copy_counts[ENTRIES][STAGES];
};

enum action { READ, WRITE };

static int64_t draw(struct machine *m, int64_t count)
{
    return (int64_t)(rcc_random_at(m->seed, m->draws++) % (uint64_t)count);
}

static int64_t atom_at(const struct rcc_region *region, int64_t index)
{
    int64_t byte = index * RCC_ATOM_BYTES;
    return (region->offset + byte / region->length * region->stride + byte % region->length) / RCC_ATOM_BYTES;
}

static void touch(struct machine *m, int place, enum action action, struct rcc_region region)
{
    __auto_type buffer = &m->buffers[region.buffer];
    for (int64_t i = 0; i < region.count * region.length / RCC_ATOM_BYTES; i++) {
        int64_t atom = atom_at(&region, i);
        if (action == WRITE) {
            for (int64_t a = atom & ~3; place != RCC_HOST && a <= (atom | 3) && a < ATOMS; a++)
                assert_false(buffer->is_dirty[a]);
            buffer->latest[atom] = buffer->held[place][atom] = ++m->writes;
            buffer->is_dirty[atom] = place == RCC_HOST;
        } else if (buffer->latest[atom] != UNDEFINED) {
            assert_int_equal(buffer->held[place][atom], buffer->latest[atom]);
            m->checked_reads++;
        }
    }
}

static void transfer(struct machine *m, const struct rcc_transfer *t)
{
    __auto_type buffer = &m->buffers[t->region.buffer];
    for (int64_t i = 0; i < t->region.count * t->region.length / RCC_ATOM_BYTES; i++) {
        int64_t atom = atom_at(&t->region, i);
        assert_in_range(atom, 0, ATOMS - 1);
        if (t->from != RCC_HOST)
            assert_false(buffer->is_dirty[atom]);
        buffer->is_dirty[atom] = false;
        for (int place = 0; place <= RCC_HOST; place++)
            if (t->to >> place & 1)
                buffer->held[place][atom] = buffer->held[t->from][atom];
    }
}

static struct rcc_region random_region(struct machine *m, int64_t length, int64_t count, enum action action)
{
    static const enum rcc_buffer_kind kinds[] = {RCC_BUFFER_IO, RCC_BUFFER_SCRATCH, RCC_BUFFER_SCRATCH,
                                                 RCC_BUFFER_STATE};
    struct rcc_region region = {
        kinds[draw(m, 4)], 0, 0, length, count, length + RCC_ATOM_BYTES * draw(m, 2) * draw(m, 12)};
    int64_t first = action == WRITE && region.buffer == RCC_BUFFER_IO ? PADDED_INPUT : 0;
    int64_t room = SIZE - first - (count - 1) * region.stride - length;
    region.offset = first + RCC_ATOM_BYTES * draw(m, room / RCC_ATOM_BYTES + 1);
    return region;
}

static bool lines_meet(const struct rcc_region *a, const struct rcc_region *b)
{
    int64_t a_last = a->offset + (a->count - 1) * a->stride + a->length - 1;
    int64_t b_last = b->offset + (b->count - 1) * b->stride + b->length - 1;
    return a->buffer == b->buffer && a->offset / RCC_LINE_BYTES <= b_last / RCC_LINE_BYTES &&
           b->offset / RCC_LINE_BYTES <= a_last / RCC_LINE_BYTES;
}

static void add_random_stage(struct machine *m, struct small_schedule *s, struct copy *copies, int *count)
{
    small_add_stage(s);
    for (int attempt = 0; attempt < TRIES || !*count; attempt++) {
        int64_t length = RCC_ATOM_BYTES * (1 + draw(m, 12)), rows = 1 + draw(m, 4);
        struct copy new = {.place = (int)draw(m, RCC_HOST + 1)};
        new.from = random_region(m, length, rows, READ);
        new.to = random_region(m, length, rows, WRITE);
        bool races = lines_meet(&new.from, &new.to);
        for (const struct copy *old = copies; old < copies + *count; old++)
            races |= old->place != new.place &&
                     (lines_meet(&old->to, &new.to) || lines_meet(&old->to, &new.from) ||
                      lines_meet(&old->from, &new.to));
        if (races)
            continue;
        copies[(*count)++] = new;
        small_add_copy(s, new.place, new.from, new.to);
    }
}

static void run_entry(struct machine *m, const struct rcc_schedule *schedule, int64_t index)
{
    memset(m->buffers[RCC_BUFFER_SCRATCH].latest, UNDEFINED, sizeof(int[ATOMS]));
    for (int atom = PADDED_INPUT / RCC_ATOM_BYTES; atom < ATOMS; atom++)
        m->buffers[RCC_BUFFER_IO].latest[atom] = UNDEFINED;
    touch(m, RCC_HOST, WRITE, IO(0, INPUT));

    const struct rcc_entry *entry = &schedule->entries.items[index];
    for (size_t s = 0; s < entry->stages.count; s++) {
        for (size_t t = 0; t < entry->stages.items[s].transfers.count; t++)
            transfer(m, &entry->stages.items[s].transfers.items[t]);
        for (int c = 0; s < STAGES && c < m->copy_counts[index][s]; c++) {
            const struct copy *copy = &m->copies[index][s][c];
            touch(m, copy->place, READ, copy->from);
            touch(m, copy->place, WRITE, copy->to);
        }
    }
    touch(m, RCC_HOST, READ, IO(OUTPUT, SIZE - OUTPUT));
    touch(m, RCC_HOST, READ, small_run(RCC_BUFFER_STATE, 0, SIZE));
}

static void every_reader_holds_the_latest_bytes(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct machine m = {.seed = seed};
        struct small_schedule s;
        small_start(&s, SIZE);
        s.schedule.target = seed % 2 ? RCC_TARGET_ANY : RCC_TARGET_ROCKET;
        for (int e = 0; e < ENTRIES; e++) {
            if (e)
                small_add_entry(&s);
            small_add_input(&s, 0, INPUT);
            small_add_output(&s, OUTPUT, SIZE - OUTPUT);
            for (int stage = 0; stage < STAGES; stage++)
                add_random_stage(&m, &s, m.copies[e][stage], &m.copy_counts[e][stage]);
            rcc_plan_transfers(&s.ctx, &s.schedule, s.entry);
        }
        assert_true(rcc_schedule_validate(&s.ctx, &s.schedule, UINT64_MAX));

        touch(&m, RCC_HOST, WRITE, IO(0, PADDED_INPUT));
        touch(&m, RCC_HOST, WRITE, small_run(RCC_BUFFER_STATE, 0, SIZE));
        for (int run = 0; run < 5; run++)
            run_entry(&m, &s.schedule, draw(&m, ENTRIES));
        assert_true(m.checked_reads > 5 * ATOMS);
        rcc_arena_free(&s.ctx.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_input_is_synced_once_with_its_padding),
        cmocka_unit_test(a_column_tile_returns_as_one_strided_region),
        cmocka_unit_test(a_column_tile_of_a_map_needs_the_lines_that_it_writes_in_part),
        cmocka_unit_test(destinations_share_a_transfer_far_into_a_huge_buffer),
        cmocka_unit_test(dirty_lines_are_written_back_for_the_next_run),
        cmocka_unit_test(every_reader_holds_the_latest_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
