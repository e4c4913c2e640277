/* Breaks each hazard rule in a sound program, and sees it caught. */
#include "tests/support/support.h"

#include <string.h>

#include "compiler/emit/emit.h"
#include "ir/base/file.h"
#include "ir/bundle/reader.h"
#include "tests/support/graph_run.h"
#include "tests/support/hand_task.h"
#include "tests/support/small_schedule.h"

static uint64_t caught;

#define assert_breaks(verdict, rule)                      \
    do {                                                  \
        assert_int_equal((verdict).broken &(rule), rule); \
        caught |= (rule);                                 \
    } while (0)

static struct test_words matmul(void)
{
    struct rcc_task task = test_flat_matmul(RCC_F16, 8, 1024, 64);
    return test_emit_words(&task);
}

static struct test_words stream(enum rcc_combine combine)
{
    struct rcc_port port = {.form = RCC_FLAT, .span = 64};
    return test_emit_words(&(struct rcc_task){.kind = RCC_KIND_STREAM,
                                              .geometry = rcc_elementwise_geometry(1, 64),
                                              .a = port,
                                              .c = port,
                                              .x = port,
                                              .epilogue.combine = combine,
                                              .node = "test"});
}

static void one_wrong_field_is_caught(void **state)
{
    (void)state;
    static const struct {
        bool is_matmul;
        enum rcc_field field;
        int64_t value;
        uint64_t rule;
    } faults[] = {
        {true, CNA_CBUF_CON0_DATA_BANK, 2, RULE(BANK_SPLIT)},
        {true, CNA_CBUF_CON0_FC_DATA_BANK, 1, RULE(BANK_SPLIT)},
        {true, CNA_DATA_SIZE0_DATAIN_HEIGHT, 17, RULE(DATA_BANKS)},
        {true, CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL, 32768, RULE(WEIGHT_BANKS)},
        {true, CNA_DATA_SIZE1_DATAIN_CHANNEL, 10784, RULE(MAX_K)},
        {true, CNA_CBUF_CON0_WEIGHT_BANK, 1, RULE(WEIGHT_MARGIN)},
        {true, CNA_DATA_SIZE0_DATAIN_WIDTH, 67, RULE(LINE_DEPTH)},
        {true, DPU_EW_OP_VALUE_3_EW_OPERAND_3, 1, RULE(UNTRIED_VALUE)},
        {true, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS, 8208, RULE(FIELD_RANGE)},
        {true, CNA_CBUF_CON1_DATA_ENTRIES, 31, RULE(SIZES_AGREE)},
        {true, DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_1, 31, RULE(SIZES_AGREE)},
        {true, DPU_BS_OW_CFG_SIZE_E_1, 1, RULE(SIZE_E)},
        {true, DPU_WDMA_SIZE_1_HEIGHT_WDMA, 0, RULE(LATE_WRITE)},
        {true, DPU_DATA_FORMAT_OUT_PRECISION, 4, RULE(DATAPATH)},
        {true, ENABLE_OPERATION_ENABLE_CORE_OP_EN, 0, RULE(ENABLE)},
        {true, ENABLE_OPERATION_ENABLE_DPU_RDMA_OP_EN, 1, RULE(READ_ENGINE) | RULE(STALE_REGISTER)},
        {true, CNA_DMA_CON0_DATA_BURST_LEN, 7, RULE(UNTRIED_VALUE)},
        {true, DPU_OFFSET_PEND_OFFSET_PEND, 1, RULE(UNTRIED_VALUE)},
        {false, DPU_RDMA_ERDMA_CFG_ERDMA_DISABLE, 1, RULE(READ_ENGINE)},
        {false, DPU_EW_CFG_EW_BYPASS, 1, RULE(READ_ENGINE)},
        {false, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE, 0, RULE(DATAPATH)},
        {false, DPU_EW_CFG_EW_LUT_BYPASS, 0, RULE(DATAPATH)},
        {false, DPU_RDMA_FEATURE_MODE_CFG_IN_PRECISION, 1, RULE(TYPES)},
    };
    for (size_t i = 0; i < RCC_COUNT(faults); i++) {
        struct test_words words = faults[i].is_matmul ? matmul() : stream(RCC_PLUS_X);
        assert_int_equal(test_verify_words(&words).broken, 0);
        test_set_field(words.items, words.count, faults[i].field, faults[i].value);
        assert_breaks(test_verify_words(&words), faults[i].rule);
    }
}

static void streaming_weights_need_enough_grains(void **state)
{
    (void)state;
    struct rcc_task task = test_flat_matmul(RCC_F16, 8, 1024, 256);
    struct test_words streams = test_emit_words(&task), stays = matmul();
    test_set_field(streams.items, streams.count, CNA_CONV_CON2_FEATURE_GRAINS, 2);
    test_set_field(stays.items, stays.count, CNA_CONV_CON2_FEATURE_GRAINS, 1);
    assert_int_equal(test_verify_words(&streams).broken | test_verify_words(&stays).broken, 0);
    test_set_field(streams.items, streams.count, CNA_CONV_CON2_FEATURE_GRAINS, 1);
    assert_breaks(test_verify_words(&streams), RULE(FEATURE_GRAINS));
}

static void standalone_f16_tasks_take_scalars_and_channel_biases(void **state)
{
    (void)state;
    struct test_words scalar = stream(RCC_ALONE), by_channel = stream(RCC_PLUS_X);
    test_set_bits(scalar.items, scalar.count, DPU_EW_CFG, UINT32_MAX, 0x20380);
    for (enum rcc_reg reg = DPU_EW_OP_VALUE_0; reg <= DPU_EW_OP_VALUE_7; reg++) {
        test_set_bits(scalar.items, scalar.count, reg, UINT32_MAX, 0x40400000);
        assert_int_equal(test_verify_words(&scalar).broken,
                         reg < DPU_EW_OP_VALUE_7 ? RULE(UNTRIED_VALUE) : 0);
    }
    test_set_field(by_channel.items, by_channel.count, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE, 0);
    test_set_field(by_channel.items, by_channel.count, DPU_EW_CFG_EW_DATA_MODE, 0);
    test_set_bits(by_channel.items, by_channel.count, DPU_BN_CFG, UINT32_MAX, 0x20150);
    assert_int_equal(test_verify_words(&by_channel).broken, RULE(READ_ENGINE));
    test_set_field(by_channel.items, by_channel.count, DPU_RDMA_NRDMA_CFG_NRDMA_DATA_USE, 1);
    assert_int_equal(test_verify_words(&by_channel).broken, 0);
}

static void one_wrong_word_is_caught(void **state)
{
    (void)state;
    const struct {
        size_t index;
        uint64_t word, rule;
    } faults[] = {
        {0, RCC_WORD_NO_BLOCK, RULE(UNKNOWN_WORD)},
        {0, rcc_word(CNA_CONV_CON2, 0x4000), RULE(RESERVED_BITS)},
        {0, rcc_word(CNA_S_POINTER, 0xe), RULE(KERNEL_REGISTER)},
        {110, RCC_WORD_NOP, RULE(TRAILER)},
        {111, RCC_WORD_NOP, RULE(TRAILER)},
    };
    for (size_t i = 0; i < RCC_COUNT(faults); i++) {
        struct test_words words = matmul();
        words.items[faults[i].index] = faults[i].word;
        assert_breaks(test_verify_words(&words), faults[i].rule);
    }
}

/* A chain of two tasks in one buffer, with another for all their data. */
struct chain {
    struct test_words words[2];
    struct rcc_case_task tasks[2];
    struct rcc_case_buffer data;
    struct rcc_case_submit submit;
    struct rcc_case submits;
};

static void start_chain(struct chain *c, struct test_words first, struct test_words second)
{
    static const uint8_t data[1];
    memset(c, 0, sizeof *c);
    c->words[0] = first;
    c->words[1] = second;
    c->data = (struct rcc_case_buffer){"data", 0, 0x100000, {data, 1}};
    for (uint32_t i = 0; i < 2; i++) {
        struct test_words *words = &c->words[i];
        uint32_t enable = rcc_word_value(words->items[words->count - 1]);
        test_set_bits(words->items, words->count, DPU_DST_BASE_ADDR, UINT32_MAX, 0x80000 + 0x10000 * i);
        c->tasks[i] = (struct rcc_case_task){0x100000 + i * (uint32_t)sizeof words->items,
                                             (uint32_t)words->count, RCC_INTERRUPT_DPU, enable};
    }
    rcc_trailer(c->words[0].items + c->words[0].count - RCC_TRAILER_WORDS, c->tasks[0].enable_mask,
                c->tasks[1].address, c->tasks[1].words);
    c->submit = (struct rcc_case_submit){0, true, -1, c->tasks, 2};
    c->submits = (struct rcc_case){.submits = &c->submit, .buffer_count = 2, .submit_count = 1};
}

static struct rcc_verdict verify_chain(const struct chain *c)
{
    static uint64_t memory[4096];
    struct rcc_ctx ctx = {0};
    struct rcc_case_buffer buffers[] = {
        {"words", 0x100000, sizeof memory, {(const uint8_t *)memory, sizeof memory}}, c->data};
    struct rcc_case submits = c->submits;
    memset(memory, 0, sizeof memory);
    for (size_t i = 0; i < 2; i++)
        memcpy(memory + i * RCC_COUNT(c->words[0].items), c->words[i].items,
               c->words[i].count * sizeof(uint64_t));
    submits.buffers = buffers;
    struct rcc_verdict verdict = rcc_verify_case(&ctx, RCC_NOWHERE, &submits);
    rcc_arena_free(&ctx.arena);
    return verdict;
}

#define SET(chain, task, field, value) \
    test_set_field((chain).words[task].items, (chain).words[task].count, field, value)

static void faults_of_a_submit_are_caught(void **state)
{
    (void)state;
    static struct chain c;
#define BREAK(rule, change)              \
    start_chain(&c, matmul(), matmul()); \
    change;                              \
    assert_breaks(verify_chain(&c), rule)
    start_chain(&c, matmul(), matmul());
    SET(c, 1, CNA_CBUF_CON0_DATA_REUSE, 1);
    assert_int_equal(verify_chain(&c).broken, 0);
    SET(c, 1, CNA_FEATURE_DATA_ADDR_FEATURE_BASE_ADDR, 64);
    assert_breaks(verify_chain(&c), RULE(REUSE));
    BREAK(RULE(REUSE), SET(c, 0, CNA_CBUF_CON0_WEIGHT_REUSE, 1));
    BREAK(RULE(LINK), SET(c, 0, PC_REGISTER_AMOUNTS_PC_DATA_AMOUNT, 54));
    BREAK(RULE(LINK), SET(c, 0, PC_BASE_ADDRESS_PC_SOURCE_ADDR, 0x10000));
    BREAK(RULE(LINK), c.submits.on_rocket = true);
    BREAK(RULE(DESCRIPTOR), c.tasks[1].interrupt_mask = 0xc0);
    BREAK(RULE(TRAILER), c.tasks[1].words -= 4);
    BREAK(RULE(DMA_RANGE), SET(c, 1, DPU_DST_BASE_ADDR_DST_BASE_ADDR, 0x100000 - 16));
    BREAK(RULE(IN_PLACE), SET(c, 1, DPU_DST_BASE_ADDR_DST_BASE_ADDR, 0));
    BREAK(RULE(TYPES), SET(c, 1, CNA_FEATURE_DATA_ADDR_FEATURE_BASE_ADDR, 0x80000));
    BREAK(RULE(UNWRITTEN), c.data.contents.size = 0);
}

/* The left half of 8 rows of 4096 bytes is read, and 256 bytes of each are written from `offset` on. */
static uint64_t rules_broken_by_a_tile_at(int64_t offset)
{
    static struct chain c;
    struct rcc_task task = test_flat_matmul(RCC_F16, 8, 1024, 64);
    task.a.span = 2048;
    task.c.span = 1024;
    start_chain(&c, matmul(), test_emit_words(&task));
    SET(c, 1, CNA_DCOMP_ADDR0_DECOMPRESS_ADDR0, 0x40000);
    SET(c, 1, DPU_DST_BASE_ADDR_DST_BASE_ADDR, offset);
    return verify_chain(&c).broken;
}

static void tiles_with_gaps_may_interleave_but_not_overlap(void **state)
{
    (void)state;
    assert_int_equal(rules_broken_by_a_tile_at(2048), 0);
    assert_int_equal(rules_broken_by_a_tile_at(4096 - 256), 0);
    assert_int_equal(rules_broken_by_a_tile_at(2048 - 16), RULE(IN_PLACE));
    assert_int_equal(rules_broken_by_a_tile_at(4096 - 240), RULE(IN_PLACE));
    assert_int_equal(rules_broken_by_a_tile_at(7 * 4096L), RULE(IN_PLACE));
}

static struct test_words with_table(struct test_words words, int16_t entry)
{
    struct test_words result = {0};
    for (uint32_t table = 0; table < 2; table++) {
        result.items[result.count++] = rcc_word(DPU_LUT_ACCESS_CFG, 0x20000 | table << 16);
        for (int i = 0; i < 513; i++)
            result.items[result.count++] = rcc_word(DPU_LUT_ACCESS_DATA, (uint16_t)entry);
    }
    memcpy(result.items + result.count, words.items, words.count * sizeof(uint64_t));
    result.count += words.count;
    return result;
}

static void faults_of_the_lut_are_caught(void **state)
{
    (void)state;
    struct test_words lookup = stream(RCC_ALONE);
    const uint32_t settings[][2] = {{DPU_EW_CFG, 0x302},      {DPU_LUT_CFG, 0x68},
                                    {DPU_LUT_INFO, 0x50500},  {DPU_LUT_LE_START, 0xffffc000},
                                    {DPU_LUT_LO_END, 0x4000}, {DPU_OUT_CVT_SHIFT, 0xf000}};
    for (size_t i = 0; i < RCC_COUNT(settings); i++)
        test_set_bits(lookup.items, lookup.count, settings[i][0], UINT32_MAX, settings[i][1]);
    for (int64_t atoms = 8176; atoms <= 8177; atoms++) {
        struct test_words line = lookup;
        test_set_field(line.items, line.count, DPU_DATA_CUBE_WIDTH_WIDTH, atoms - 1);
        test_set_field(line.items, line.count, DPU_WDMA_SIZE_1_WIDTH_WDMA, atoms - 1);
        test_set_field(line.items, line.count, DPU_RDMA_DATA_CUBE_WIDTH_WIDTH, atoms - 1);
        assert_int_equal(test_verify_words(&line).broken, atoms == 8176 ? 0 : RULE(FIELD_RANGE));
    }
    static struct chain c;
    start_chain(&c, with_table(lookup, 1), lookup);
    assert_breaks(verify_chain(&c), RULE(LUT_PING_PONG));
    c.submit.ping_pong = false;
    assert_int_equal(verify_chain(&c).broken, 0);
    start_chain(&c, with_table(lookup, 0), lookup);
    assert_breaks(verify_chain(&c), RULE(LUT_ZERO));
    start_chain(&c, lookup, lookup);
    assert_breaks(verify_chain(&c), RULE(LUT_LOADED));
}

static void faults_of_a_bundle_are_caught(void **state)
{
    (void)state;
    static const char graph[] = "input x: f16[96, 768]\nweight w: f16[768, 2304] = random(1, 0.1)\nweight b: "
                                "f16[2304] = random(2, 1)\noutput y = x @ w + b\n";
    struct rcc_ctx ctx = {0};
    struct rcc_bundle *b;
#define SPOIL(rule, change)                                                                        \
    b = (struct rcc_bundle *)test_build_text(&ctx, graph, RCC_DEFAULT_OPTIONS).compilation.bundle; \
    change;                                                                                        \
    assert_breaks(rcc_verify_bundle(&ctx, RCC_NOWHERE, b), rule);                                  \
    rcc_arena_free(&ctx.arena);                                                                    \
    ctx = (struct rcc_ctx){0}
    SPOIL(RULE(RELOCATION), b->relocations.items[0].word--);
    SPOIL(RULE(RELOCATION), b->tasks.items[0].relocations.count--);
    SPOIL(RULE(DMA_RANGE), b->relocations.items[0].extent -= 16);
    SPOIL(RULE(STALE_COPY), b->transfers.items[0].to = 0);
    SPOIL(RULE(UNWRITTEN), b->jobs.items[0].tasks.count--);
    SPOIL(RULE(RACE), b->jobs.items[1].tasks = b->jobs.items[0].tasks);
    SPOIL(RULE(CHAINING), b->tasks.items[1].flags &= (uint16_t)~RCC_TASK_NEEDS_PREVIOUS);
    SPOIL(RULE(ROCKET_PPU), b->tasks.items[0].enable = RCC_ENABLE_PPU | RCC_ENABLE_PPU_RDMA);
}

/* The rules that a stored bundle breaks, were it for `target` and all its tasks of `grade`. */
static uint64_t rules_broken_by_sample(const char *name, enum rcc_target target, enum rcc_grade grade)
{
    struct rcc_ctx ctx = {0};
    struct rcc_bytes bytes;
    struct rcc_bundle_file file;
    struct rcc_bundle_fault fault;
    assert_true(rcc_read_file(&ctx, RCC_NOWHERE,
                              rcc_format(&ctx.arena, REGCC_SOURCE_DIR "/tests/samples/hazards/%s.rcb", name),
                              &bytes));
    assert_true(rcc_bundle_open(bytes.data, bytes.size, &file, &fault));
    struct rcc_bundle bundle = file.bundle;
    bundle.target = target;
    bundle.task_notes.items = RCC_NEW_ARRAY(&ctx.arena, struct rcc_task_note, bundle.tasks.count);
    for (size_t i = 0; i < bundle.tasks.count; i++)
        bundle.task_notes.items[i].grade = (uint8_t)grade;
    uint64_t broken = rcc_verify_bundle(&ctx, RCC_NOWHERE, &bundle).broken;
    rcc_arena_free(&ctx.arena);
    return broken;
}

static void what_no_board_has_shown_depends_on_target_and_grade(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        enum rcc_target target;
        uint64_t always, if_measured;
    } samples[] = {
        {"wide_pool", RCC_TARGET_RKNPU, RULE(POOL_HANG), RULE(POOL_MARGIN)},
        {"unread_row", RCC_TARGET_RKNPU, RULE(POOL_HANG), RULE(POOL_MARGIN)},
        {"tables", RCC_TARGET_ANY, 0, RULE(LUT_SIGNED) | RULE(LUT_RELOAD) | RULE(LUT_SMALL)},
        {"tables", RCC_TARGET_RKNPU, 0, RULE(LUT_SIGNED)},
        {"two_sources", RCC_TARGET_ANY, 0, RULE(WEIGHT_BUFFERS)},
        {"two_sources", RCC_TARGET_ROCKET, 0, 0},
    };
    for (size_t i = 0; i < RCC_COUNT(samples); i++) {
        uint64_t all = samples[i].always | samples[i].if_measured;
        assert_int_equal(rules_broken_by_sample(samples[i].name, samples[i].target, RCC_MEASURED), all);
        assert_int_equal(rules_broken_by_sample(samples[i].name, samples[i].target, RCC_DERIVED),
                         samples[i].always);
        caught |= all;
    }
}

/* The host writes the first line of scratch, and then core 0 copies `bytes` from `source` over its start. */
static uint64_t rules_broken_by_a_copy(enum rcc_buffer_kind source, int64_t bytes, bool has_transfers)
{
    struct small_schedule s;
    small_start(&s, 4096);
    small_add_stage(&s);
    small_add_copy(&s, RCC_HOST, small_run(RCC_BUFFER_TABLES, 0, 64), small_run(RCC_BUFFER_SCRATCH, 0, 64));
    small_add_stage(&s);
    small_add_copy(&s, 0, small_run(source, 0, bytes), small_run(RCC_BUFFER_SCRATCH, 0, bytes));
    if (has_transfers)
        rcc_plan_transfers(&s.ctx, &s.schedule, s.entry);
    const struct rcc_bundle *bundle = rcc_emit_bundle(&s.ctx, &s.schedule);
    assert_non_null(bundle);
    uint64_t broken = rcc_verify_bundle(&s.ctx, RCC_NOWHERE, bundle).broken;
    rcc_arena_free(&s.ctx.arena);
    return broken;
}

static void state_and_partly_written_lines_need_a_transfer(void **state)
{
    (void)state;
    assert_int_equal(rules_broken_by_a_copy(RCC_BUFFER_WEIGHTS, 64, false), 0);
    assert_int_equal(rules_broken_by_a_copy(RCC_BUFFER_WEIGHTS, 32, false), RULE(STALE_COPY));
    assert_int_equal(rules_broken_by_a_copy(RCC_BUFFER_STATE, 64, false), RULE(STALE_COPY));
    assert_int_equal(rules_broken_by_a_copy(RCC_BUFFER_STATE, 32, true), 0);
}

/* Core 0 and then the host copy from what the host wrote, and core 1 overwrites that. */
static struct rcc_bundle *ordered_bundle(struct small_schedule *s)
{
    static const struct rcc_item items[] = {
        {RCC_ITEM_STEP, RCC_HOST, 0, {0, 1}, {0}},
        {RCC_ITEM_TRANSFERS, 2, 1, {0, 1}, {[RCC_HOST] = 1}},
        {RCC_ITEM_JOB, 0, 1, {0, 1}, {[2] = 1}},
        {RCC_ITEM_STEP, RCC_HOST, 1, {0, 1}, {[2] = 1}},
        {RCC_ITEM_JOB, 1, 2, {0, 1}, {[0] = 1, [RCC_HOST] = 2}},
    };
    struct rcc_region shared = small_run(RCC_BUFFER_SCRATCH, 0, 64);
    small_start(s, 4096);
    small_add_stage(s);
    small_add_copy(s, RCC_HOST, small_run(RCC_BUFFER_TABLES, 0, 64), shared);
    small_add_stage(s);
    small_add_copy(s, 0, shared, small_run(RCC_BUFFER_SCRATCH, 64, 64));
    small_add_copy(s, RCC_HOST, shared, small_run(RCC_BUFFER_SCRATCH, 128, 64));
    small_add_stage(s);
    small_add_copy(s, 1, small_run(RCC_BUFFER_WEIGHTS, 0, 64), shared);
    rcc_plan_transfers(&s->ctx, &s->schedule, s->entry);
    for (size_t i = 0; i < RCC_COUNT(items); i++)
        RCC_PUSH(&s->ctx.arena, &s->entry->items, (struct rcc_scheduled_item){.item = items[i]});
    struct rcc_bundle *bundle = rcc_emit_bundle(&s->ctx, &s->schedule);
    assert_non_null(bundle);
    return bundle;
}

static void each_wait_and_item_is_needed(void **state)
{
    (void)state;
    struct small_schedule s;
    struct rcc_bundle *bundle = ordered_bundle(&s);
    assert_int_equal(rcc_verify_bundle(&s.ctx, RCC_NOWHERE, bundle).broken, 0);
    int waits = 0;
    for (size_t i = 0; i < bundle->items.count * RCC_LANES; i++) {
        uint32_t *wait = &bundle->items.items[i / RCC_LANES].after[i % RCC_LANES];
        if (!*wait)
            continue;
        --*wait;
        assert_int_equal(rcc_verify_bundle(&s.ctx, RCC_NOWHERE, bundle).broken, RULE(RACE));
        ++*wait;
        waits++;
    }
    assert_int_equal(waits, 5);
    bundle->orders.items[0].count--;
    assert_breaks(rcc_verify_bundle(&s.ctx, RCC_NOWHERE, bundle), RULE(ITEMS));
    bundle->orders.items[0].count++;
    struct rcc_item *items = bundle->items.items, first = items[0];
    items[0] = items[3];
    items[3] = first;
    items[0].after[2] = 0;
    assert_breaks(rcc_verify_bundle(&s.ctx, RCC_NOWHERE, bundle), RULE(ITEMS));
    rcc_arena_free(&s.ctx.arena);
}

static void every_rule_was_broken_and_is_documented(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct rcc_bytes page;
    assert_true(rcc_read_file(&ctx, RCC_NOWHERE, REGCC_SOURCE_DIR "/docs/verify.md", &page));
    for (int rule = 0; rule < RCC_RULE_COUNT; rule++) {
        const char *row = rcc_format(&ctx.arena, "| `%s` |", rcc_rules[rule].name);
        if (!(caught >> rule & 1) || !memmem(page.data, page.size, row, strlen(row)))
            fail_msg("'%s' has no test, or no row in docs/verify.md", rcc_rules[rule].name);
    }
    rcc_arena_free(&ctx.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_wrong_field_is_caught),
        cmocka_unit_test(streaming_weights_need_enough_grains),
        cmocka_unit_test(standalone_f16_tasks_take_scalars_and_channel_biases),
        cmocka_unit_test(one_wrong_word_is_caught),
        cmocka_unit_test(faults_of_a_submit_are_caught),
        cmocka_unit_test(tiles_with_gaps_may_interleave_but_not_overlap),
        cmocka_unit_test(faults_of_the_lut_are_caught),
        cmocka_unit_test(faults_of_a_bundle_are_caught),
        cmocka_unit_test(what_no_board_has_shown_depends_on_target_and_grade),
        cmocka_unit_test(state_and_partly_written_lines_need_a_transfer),
        cmocka_unit_test(each_wait_and_item_is_needed),
        cmocka_unit_test(every_rule_was_broken_and_is_documented),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
