/* The envelopes are the sizes that were checked on boards by oRKLLM/ork-driver (row-major and fold forms),
 * gregordinary/rocket-userspace and mtx512/rk3588-npu (cubes) and allbilly/rk3588 (standalone tasks). */
#include "ir/schedule/recipes.h"

#include "ir/base/numbers.h"
#include "ir/schedule/cbuf.h"
#include "ir/schedule/maps.h"

_Static_assert(RCC_RECIPE_COUNT <= 64, "a set of recipes is one word");

const struct rcc_recipe_info rcc_recipes[RCC_RECIPE_COUNT] = {
#define RCC_RECIPE(id, name, grade, targets, summary) {name, RCC_##grade, RCC_TARGET_##targets, summary},
#include "ir/schedule/recipes.def"
#undef RCC_RECIPE
};

#define BIT RCC_RECIPE_BIT

static const struct envelope {
    enum rcc_recipe recipe;
    enum rcc_dtype in, out;
    enum rcc_form a, c;
    int max_m, min_k, max_k, max_n;
} envelopes[] = {
    {RCC_RECIPE_F16_CUBE, RCC_F16, RCC_F16, RCC_CUBE, RCC_CUBE, 1020, 32, 8192, 8192},
    {RCC_RECIPE_F16_CUBE, RCC_F16, RCC_F32, RCC_CUBE, RCC_CUBE, 1020, 32, 8192, 8192},
    {RCC_RECIPE_F16_FLAT, RCC_F16, RCC_F16, RCC_FLAT, RCC_FLAT, 256, 32, 384, 256},
    {RCC_RECIPE_F16_FLAT, RCC_F16, RCC_F32, RCC_FLAT, RCC_FLAT, 704, 32, 4096, 2048},
    {RCC_RECIPE_F16_FLAT_CUBE, RCC_F16, RCC_F16, RCC_FLAT, RCC_CUBE, 256, 32, 512, 128},
    {RCC_RECIPE_F16_FLAT_CUBE, RCC_F16, RCC_F32, RCC_FLAT, RCC_CUBE, 64, 32, 384, 96},
    {RCC_RECIPE_I8_FLAT, RCC_I8, RCC_I32, RCC_FLAT, RCC_FLAT, 704, 32, 10752, 8192},
    {RCC_RECIPE_I8_CUBE, RCC_I8, RCC_I32, RCC_CUBE, RCC_CUBE, 544, 32, 4096, 4096},
    {RCC_RECIPE_I8_FOLD, RCC_I8, RCC_I32, RCC_CUBE, RCC_CUBE, 36, 3584, 3584, 1216},
    {RCC_RECIPE_I8_NARROW_FLAT, RCC_I8, RCC_I8, RCC_FLAT, RCC_FLAT, 32, 512, 4096, 2048},
    {RCC_RECIPE_I8_NARROW_FLAT, RCC_I8, RCC_I16, RCC_FLAT, RCC_FLAT, 32, 512, 512, 64},
    {RCC_RECIPE_I8_NARROW_CUBE, RCC_I8, RCC_I8, RCC_CUBE, RCC_CUBE, 544, 32, RCC_MAX_NARROWED_K,
     RCC_MAX_NARROWED_N},
    {RCC_RECIPE_BF16_CUBE, RCC_BF16, RCC_F32, RCC_CUBE, RCC_CUBE, 256, 32, 704, 256},
    {RCC_RECIPE_I16_CUBE, RCC_I16, RCC_I32, RCC_CUBE, RCC_CUBE, 100, 32, 1024, 256},
    {RCC_RECIPE_I4_CUBE, RCC_I4, RCC_I16, RCC_CUBE, RCC_CUBE, 256, 32, 2816, 256},
    {RCC_RECIPE_I4_ROW, RCC_I4, RCC_I16, RCC_FLAT, RCC_FLAT, 1, 32, 10752, 8192},
};

static uint64_t oversize_unless(bool inside)
{
    return inside ? 0 : BIT(OVERSIZE);
}

static uint64_t datapath_recipes(const struct rcc_task *task)
{
    bool has_types = false;
    for (size_t i = 0; i < RCC_COUNT(envelopes); i++) {
        const struct envelope *e = &envelopes[i];
        if (e->in != task->in || e->out != task->out)
            continue;
        has_types = true;
        if (e->a == task->a.form && e->c == task->c.form && (e->recipe == RCC_RECIPE_I8_FOLD) == task->folds)
            return UINT64_C(1) << e->recipe |
                   oversize_unless(rcc_m(&task->geometry) <= e->max_m && rcc_k(&task->geometry) >= e->min_k &&
                                   rcc_k(&task->geometry) <= e->max_k && rcc_n(&task->geometry) <= e->max_n);
    }
    return has_types && !task->folds ? BIT(OTHER_FORMS) : BIT(UNKNOWN);
}

static uint64_t blocked_port_recipes(const struct rcc_task *task, const struct rcc_port *port)
{
    if (task->folds)
        return oversize_unless(port->span <= 128);
    bool any_height_ran = task->in == RCC_F16 || task->in == RCC_I8;
    return oversize_unless(port->span == rcc_m(&task->geometry) &&
                           (any_height_ran || rcc_m(&task->geometry) == 1 || rcc_m(&task->geometry) >= 4));
}

static uint64_t input_recipes(const struct rcc_task *task)
{
    if (task->a.form != RCC_FLAT)
        return blocked_port_recipes(task, &task->a);
    if (task->a.span == rcc_k(&task->geometry))
        return 0;
    return BIT(STRIDED_INPUT) | oversize_unless(rcc_npu_bytes(task->in, task->a.span) <= 4096);
}

static uint64_t output_recipes(const struct rcc_task *task)
{
    if (task->c.form != RCC_FLAT)
        return blocked_port_recipes(task, &task->c);
    int64_t pitch = rcc_npu_bytes(task->out, task->c.span);
    if (pitch / RCC_ATOM_BYTES > 8192) /* the width of the notch field */
        return BIT(UNKNOWN);
    if (task->c.span == rcc_n(&task->geometry))
        return 0;
    return BIT(STRIDED_OUTPUT) |
           oversize_unless(pitch <= 8192 && task->out != RCC_I8 && task->out != RCC_I16);
}

static uint64_t bank_recipes(const struct rcc_task *task)
{
    if (task->data_banks == 1)
        return 0;
    int64_t k = rcc_k(&task->geometry);
    bool flat_was_run = (k & (k - 1)) == 0 || k == 192 || k == 384 || k == 1536 || k == 3584;
    return BIT(DATA_BANKS) |
           oversize_unless(task->a.form == RCC_FLAT ? flat_was_run
                                                    : task->data_banks <= (task->folds ? 4 : 10));
}

static uint64_t reuse_recipes(const struct rcc_task *task)
{
    if (task->data_reuse && task->weight_reuse)
        return BIT(UNKNOWN);
    if (!task->data_reuse && !task->weight_reuse)
        return 0;
    bool is_resident = rcc_weights_stay_resident(task);
    if (task->data_reuse && task->in != RCC_F16)
        return BIT(OTHER_REUSE);
    if (task->data_reuse)
        return BIT(DATA_REUSE) | (is_resident && task->out == RCC_F16 ? 0 : BIT(WIDE_DATA_REUSE));
    if (!is_resident)
        return BIT(UNKNOWN);
    return task->in == RCC_F16 || task->in == RCC_I4 ? BIT(WEIGHT_REUSE) : BIT(OTHER_REUSE);
}

static uint64_t fused_operand_recipes(const struct rcc_task *task)
{
    enum rcc_combine combine = task->epilogue.combine;
    if (combine == RCC_ALONE)
        return 0;
    if (task->in != RCC_F16 || task->out != RCC_F16 || task->x.form != RCC_CUBE || task->folds ||
        task->x_per_channel || combine == RCC_MINUS_X || combine == RCC_OVER_X)
        return BIT(UNKNOWN);
    bool whole_cube = task->x.span == rcc_m(&task->geometry),
         in_fours = rcc_m(&task->geometry) >= 12 && rcc_m(&task->geometry) % 4 == 0;
    if (combine == RCC_PLUS_X)
        return BIT(FUSED_ADD) | (in_fours || rcc_m(&task->geometry) < 12 ? 0 : BIT(ODD_FUSED_ADD)) |
               oversize_unless(whole_cube && rcc_m(&task->geometry) <= 512 && rcc_n(&task->geometry) <= 384);
    return BIT(FUSED_COMBINE) | oversize_unless(whole_cube && in_fours && rcc_k(&task->geometry) == 32 &&
                                                rcc_n(&task->geometry) == 32);
}

/* A table with an exponent has run only with entries from 0 up, and one without only standalone. */
static uint64_t table_recipes(const struct rcc_task *task)
{
    const struct rcc_lut *lut = task->epilogue.lut;
    bool is_fused = task->kind == RCC_KIND_CONV;
    if (rcc_m(&task->geometry) * rcc_n(&task->geometry) < RCC_MIN_LUT_ELEMENTS ||
        (!task->loads_lut && !rcc_may_use_earlier_table(task)))
        return BIT(UNKNOWN);
    uint64_t reuse = task->loads_lut ? 0 : BIT(TABLE_REUSE);
    if (task->in == RCC_I8)
        return (is_fused ? BIT(I8_FUSED_LUT) : BIT(I8_LUT)) | reuse;
    return (is_fused ? BIT(FUSED_LUT) : BIT(LUT)) | reuse |
           ((lut->minus_exp ? rcc_lut_is_signed(lut) : is_fused) ? BIT(OTHER_TABLE) : 0);
}

static uint64_t fused_epilogue_recipes(const struct rcc_task *task)
{
    uint64_t recipes = fused_operand_recipes(task);
    bool is_cube = rcc_runs_cube_program(task) && task->c.form == RCC_CUBE;
    if (rcc_has_affine(&task->epilogue))
        recipes |= task->in == RCC_F16 ? BIT(FUSED_AFFINE) : BIT(UNKNOWN);
    if (task->epilogue.lut) /* the one trial with a row-major fp16 result hung */
        recipes |= task->out == RCC_F16 && is_cube && task->epilogue.combine == RCC_ALONE
                       ? table_recipes(task)
                       : BIT(UNKNOWN);
    const struct rcc_requant *requant = &task->epilogue.requant;
    if ((requant->multiplier && task->out != RCC_I8) ||
        (requant->has_columns && (task->out != RCC_I8 || !is_cube)))
        recipes |= BIT(UNKNOWN);
    /* Every int8 cube that a board has narrowed had a bias, and no row-major result had a zero point. */
    bool has_zeros = requant->weight_zero || requant->output_zero;
    if (task->out == RCC_I8 &&
        (is_cube ? !requant->has_columns && !task->epilogue.has_bias : has_zeros || requant->clamps))
        recipes |= BIT(OTHER_FORMS);
    return recipes | (requant->clamps ? BIT(CONV_CLAMP) : 0);
}

static bool is_matmul(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    return rcc_is_unit_window(&g->window) && !g->depthwise && (task->folds ? g->height : g->width) == 1;
}

static bool fold_fits(const struct rcc_task *task)
{
    int64_t width = task->geometry.width, entries = rcc_line_entries(task->in, 1, task->geometry.channels);
    return task->a.form == RCC_CUBE && task->c.form == RCC_CUBE && width * entries < 8192 &&
           rcc_line_is_addressable(task->in, width, task->geometry.channels);
}

static uint64_t conv_recipes(const struct rcc_task *task)
{
    if (rcc_is_on_maps(task))
        return rcc_map_conv_recipes(task) | (task->epilogue.lut ? table_recipes(task) : 0);
    bool takes_bias = task->out == RCC_I8 && rcc_runs_cube_program(task) && task->c.form == RCC_CUBE;
    if (!is_matmul(task) || (task->epilogue.has_bias && !takes_bias) || task->epilogue.ends_in_relu)
        return BIT(UNKNOWN);
    /* FEATURE_GRAINS holds m + 1 in 10 bits. */
    bool fits_fields = rcc_m(&task->geometry) <= 1022 && rcc_n(&task->geometry) <= RCC_MAX_TASK_COLS &&
                       (!task->folds || fold_fits(task));
    /* With several rows the row-major int4 form raises its interrupt before its last write. */
    bool is_unsafe_int4 = task->in == RCC_I4 && (!rcc_runs_cube_program(task) || task->c.form != RCC_CUBE) &&
                          rcc_m(&task->geometry) > 1;
    if (!fits_fields || is_unsafe_int4 || task->geometry.channels % RCC_K_BLOCK ||
        rcc_n(&task->geometry) % rcc_filter_group(task->in) || !rcc_banks_are_safe(task))
        return BIT(UNKNOWN);
    return datapath_recipes(task) | input_recipes(task) | output_recipes(task) | bank_recipes(task) |
           reuse_recipes(task) | fused_epilogue_recipes(task);
}

static uint64_t combine_recipes(const struct rcc_task *task)
{
    enum rcc_combine combine = task->epilogue.combine;
    bool is_narrow = task->in == RCC_F16 || task->in == RCC_I8 || task->in == RCC_I16;
    if (task->x_per_channel)
        return is_narrow && combine == RCC_TIMES_X && task->a.form == RCC_CUBE &&
                       rcc_m(&task->geometry) <= RCC_MAX_PER_CHANNEL_ROWS &&
                       rcc_n(&task->geometry) <= RCC_MAX_PER_CHANNEL_COLS
                   ? BIT(PER_CHANNEL)
                   : BIT(UNKNOWN);
    if (task->in == RCC_F16)
        return BIT(F16_COMBINE);
    /* An int32 multiply reads its second operand as int16. */
    bool is_known = combine != RCC_OVER_X && (is_narrow || (task->in == RCC_I32 && combine != RCC_TIMES_X));
    bool is_long = task->in == RCC_I32 &&
                   rcc_m(&task->geometry) * rcc_n(&task->geometry) > RCC_MAX_INT32_ATOMS * rcc_lanes(RCC_I32);
    return is_known ? BIT(INT_COMBINE) | (is_long ? BIT(LONG_INT32) : 0) : BIT(UNKNOWN);
}

static bool stream_fits(const struct rcc_task *task)
{
    int64_t rows = rcc_m(&task->geometry), cols = rcc_n(&task->geometry);
    int64_t longest = task->epilogue.lut ? RCC_MAX_LUT_ATOMS : RCC_MAX_STREAM_ATOMS;
    if (rcc_is_on_maps(task))
        return cols <= RCC_MAX_STREAM_COLS &&
               (rows <= longest || (rows % task->a.width == 0 && task->a.width <= longest &&
                                    rows / task->a.width <= RCC_MAX_MAP_SIDE));
    return rows * cols / rcc_lanes(task->in) <= longest ||
           (!task->epilogue.lut && task->c.form == RCC_CUBE && rows <= RCC_MAX_STREAM_ROWS &&
            cols <= RCC_MAX_STREAM_COLS);
}

/* The vendor's programs, as captured by oRKLLM/ork-driver. */
static uint64_t gain_recipes(const struct rcc_task *task)
{
    const struct rcc_epilogue *e = &task->epilogue;
    if (!e->requant.multiplier)
        return 0;
    if (task->in != RCC_I8 || e->requant.has_columns || e->requant.limits ||
        (e->combine != RCC_PLUS_X && e->combine != RCC_TIMES_X))
        return BIT(UNKNOWN);
    return BIT(I8_GAINS) | (e->requant.clamps ? BIT(I8_OTHER_EPILOGUE) : 0);
}

static uint64_t notched_copy_recipes(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    bool fits =
        rcc_max(g->height, task->c.width) <= RCC_MAX_STREAM_ATOMS && g->filters <= RCC_MAX_STREAM_COLS;
    return fits && task->in == task->out && !rcc_epilogue_signature(&task->epilogue) ? BIT(NOTCHED_COPY)
                                                                                     : BIT(UNKNOWN);
}

static uint64_t stream_recipes(const struct rcc_task *task)
{
    const struct rcc_epilogue *epilogue = &task->epilogue;
    if (task->later_lut)
        return BIT(TABLE_REUSE);
    if (rcc_is_notched_copy(task))
        return notched_copy_recipes(task);
    if (task->in != task->out || epilogue->has_bias || !stream_fits(task))
        return BIT(UNKNOWN);
    /* Two of the units have run in one standalone task only on a single atom (allbilly/rk3588). */
    if ((epilogue->combine != RCC_ALONE) + rcc_has_affine(epilogue) + (epilogue->lut != NULL) > 1)
        return BIT(UNKNOWN);
    if (epilogue->ends_in_relu)
        return task->in == RCC_F16 && epilogue->combine == RCC_PLUS_X && !task->x_per_channel ? BIT(ADD_RELU)
                                                                                              : BIT(UNKNOWN);
    if (epilogue->combine != RCC_ALONE)
        return combine_recipes(task) | gain_recipes(task);
    if (epilogue->requant.multiplier || (task->in != RCC_F16 && (task->in != RCC_I8 || !epilogue->lut)))
        return BIT(UNKNOWN);
    return epilogue->lut ? table_recipes(task) : BIT(F16_AFFINE);
}

/* Overlapping windows have hung on wider maps, and none above 8 has run (boydjohnson/iree-rocket). */
int64_t rcc_widest_pool(const struct rcc_window *window)
{
    int64_t side = rcc_max(window->size[0], window->size[1]);
    bool overlaps = window->stride[0] < window->size[0] || window->stride[1] < window->size[1];
    return !overlaps ? RCC_MAX_TASK_COLS : side <= 4 ? 34 : side <= 8 ? 20 : 0;
}

static uint64_t pool_recipes(const struct rcc_task *task)
{
    const struct rcc_window *window = &task->geometry.window;
    const int64_t lines[] = {task->geometry.height, task->geometry.width};
    bool is_known = (task->in == RCC_F16 || task->in == RCC_I8) && task->in == task->out &&
                    rcc_n(&task->geometry) <= RCC_MAX_TASK_COLS &&
                    (!rcc_is_on_maps(task) || rcc_pool_writes_a_run(task));
    for (int d = 0; d < 2; d++) {
        int64_t size = window->size[d], padded = rcc_padded_lines(window, d, lines[d]);
        /* An average multiplies by 65536 / side, which for a side of 1 does not fit its register's type. */
        is_known &= size <= 16 && window->dilation[d] == 1 && window->pad[d] <= 7 &&
                    window->pad[d + 2] <= 7 && lines[d] > 0 &&
                    padded <= (d ? rcc_widest_pool(window) : RCC_MAX_TASK_COLS) &&
                    (task->takes_max || size > 1);
        /* A row that no window reads has hung the core's next pool (boydjohnson/iree-rocket). */
        is_known &= window->stride[d] <= size && size <= padded && (padded - size) % window->stride[d] == 0;
    }
    return is_known ? BIT(POOL) : BIT(UNKNOWN);
}

uint64_t rcc_task_recipes(const struct rcc_task *task)
{
    return task->kind == RCC_KIND_CONV   ? conv_recipes(task)
           : task->kind == RCC_KIND_POOL ? pool_recipes(task)
                                         : stream_recipes(task);
}

/* A chain with an int16 two-operand task hangs, for no known reason (measured: oRKLLM/ork-driver). Nobody has
 * run pooling in a chain. */
bool rcc_task_runs_alone(const struct rcc_task *task)
{
    return task->kind == RCC_KIND_POOL ||
           (task->kind == RCC_KIND_STREAM && task->in == RCC_I16 && task->epilogue.combine != RCC_ALONE);
}

static uint64_t link_recipes(const struct rcc_task *task)
{
    if (task->epilogue.lut && task->loads_lut)
        return BIT(TABLE_IN_CHAIN);
    return task->in == RCC_I4 && rcc_runs_cube_program(task) ? BIT(INT4_CHAIN) : 0;
}

uint64_t rcc_chain_recipes(const struct rcc_task *before, const struct rcc_task *task, uint64_t allowed)
{
    if (rcc_task_runs_alone(before) || rcc_task_runs_alone(task))
        return 0;
    bool is_uniform =
        before->in == task->in && (task->in == RCC_F16 || task->in == RCC_I8 || task->in == RCC_I4);
    uint64_t linked =
        (is_uniform ? BIT(CHAIN) : BIT(MIXED_CHAIN)) | link_recipes(before) | link_recipes(task);
    uint64_t listed = BIT(TASK_LIST) | (linked & BIT(CHAIN));
    if (linked != BIT(CHAIN) && !(listed & ~allowed))
        return listed;
    return linked & ~allowed ? 0 : linked;
}

/* LUT memory is not double-buffered as the registers are, so ping-pong may start the next task on a
 * half-loaded table. The hang is measured, the cause inferred (oRKLLM/ork-driver). That project also turns it
 * off around standalone tasks, and gregordinary/rknpu-submit for cubes. */
uint64_t rcc_ping_pong_recipes(const struct rcc_task *task)
{
    if (task->loads_lut)
        return BIT(UNKNOWN);
    if (task->kind != RCC_KIND_CONV)
        return BIT(MIXED_PING_PONG);
    return !task->folds && (task->a.form == RCC_CUBE || task->c.form == RCC_CUBE) ? BIT(CUBE_PING_PONG) : 0;
}

enum rcc_grade rcc_recipes_grade(uint64_t recipes)
{
    enum rcc_grade worst = RCC_MEASURED;
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        if (recipes >> i & 1 && rcc_recipes[i].grade > worst)
            worst = rcc_recipes[i].grade;
    return worst;
}

uint64_t rcc_allowed_recipes(enum rcc_grade evidence, enum rcc_target target)
{
    uint64_t allowed = 0;
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        if (rcc_recipes[i].grade <= evidence && (rcc_recipes[i].targets & target) == target)
            allowed |= UINT64_C(1) << i;
    return allowed;
}
