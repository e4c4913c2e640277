#include "ir/host/map_pass.h"

#include <string.h>

#include "ir/host/bounds.h"

enum { LONG_RUN = 16 };

static int64_t lanes_of(const struct rcc_operand *operand)
{
    return RCC_ATOM_BYTES / rcc_dtypes[operand->dtype].size;
}

static bool moves(const struct rcc_host_step *step, const struct rcc_operand *operand, int d)
{
    return step->dims[d] > 1 && (operand->row_step[d] || operand->col_step[d]);
}

static int64_t offset_at(const struct rcc_operand *operand, int64_t row, int64_t col)
{
    return operand->offset + rcc_dtypes[operand->dtype].size * rcc_layout_index(&operand->layout,
                                                                                operand->first_row + row,
                                                                                operand->first_col + col);
}

/* Whether the dimensions in `dims` each move by whole blocks, or together stay in one. */
static bool is_linear(const struct rcc_host_step *step, unsigned dims, const int64_t *steps, int64_t first,
                      int64_t block)
{
    int64_t low = first % block, high = low;
    for (int d = 0; d < step->rank; d++)
        if (dims >> d & 1 && step->dims[d] > 1 && steps[d] % block)
            *(steps[d] < 0 ? &low : &high) += steps[d] * (step->dims[d] - 1);
    return low >= 0 && high < block;
}

static bool find_steps(const struct rcc_host_step *step, const struct rcc_operand *operand, unsigned dims,
                       int64_t *out_steps)
{
    for (int d = 0; d < step->rank; d++)
        out_steps[d] =
            dims >> d & 1 && step->dims[d] > 1
                ? offset_at(operand, operand->row_step[d], operand->col_step[d]) - offset_at(operand, 0, 0)
                : 0;
    return is_linear(step, dims, operand->row_step, operand->first_row, operand->layout.row_block) &&
           is_linear(step, dims, operand->col_step, operand->first_col, operand->layout.col_block);
}

/* Keeps the dimensions in `dims`, merged where they can be. No two stores may land on one place. */
static bool take_dims(const struct rcc_host_step *step, unsigned dims, struct rcc_map_pass *pass)
{
    int64_t from[RCC_MAX_STEP_RANK], to[RCC_MAX_STEP_RANK];
    if (!find_steps(step, pass->from, dims, from) || !find_steps(step, pass->to, dims, to))
        return false;
    for (int d = 0; d < step->rank; d++) {
        int64_t size = step->dims[d];
        if (!(dims >> d & 1) || size == 1)
            continue;
        if (!to[d])
            return false;
        int last = pass->rank - 1;
        if (pass->rank && pass->from_steps[last] == from[d] * size && pass->to_steps[last] == to[d] * size)
            size *= pass->dims[last];
        else
            last = pass->rank++;
        pass->dims[last] = size;
        pass->from_steps[last] = from[d];
        pass->to_steps[last] = to[d];
    }
    pass->from_start = offset_at(pass->from, 0, 0);
    pass->to_start = offset_at(pass->to, 0, 0);
    return pass->rank > 0;
}

static void run_along(struct rcc_map_pass *pass, int d)
{
    int64_t *lists[] = {pass->dims, pass->from_steps, pass->to_steps};
    for (int i = 0; i < 3; i++) {
        int64_t chosen = lists[i][d];
        memmove(&lists[i][d], &lists[i][d + 1], (size_t)(pass->rank - 1 - d) * sizeof chosen);
        lists[i][pass->rank - 1] = chosen;
    }
}

/* How many places from 0 on the steps name once each, or 0 if they do anything else. */
static int64_t places_filled(const struct rcc_host_step *step, const int64_t *steps)
{
    int64_t filled = 1;
    int left = 0;
    for (int d = 0; d < step->rank; d++)
        left += step->dims[d] > 1 && steps[d];
    for (int d = 0; d < step->rank; d++) {
        if (step->dims[d] > 1 && steps[d] == filled) {
            filled *= step->dims[d];
            left--;
            d = -1;
        }
    }
    return left ? 0 : filled;
}

int64_t rcc_channel_offset(const struct rcc_host_step *step, const struct rcc_operand *to,
                           const struct rcc_operand *operand, int channel)
{
    int64_t row = 0, col = 0;
    for (int d = 0; d < step->rank; d++) {
        int64_t index = step->dims[d] > 1 && to->col_step[d] ? channel / to->col_step[d] % step->dims[d] : 0;
        row += index * operand->row_step[d];
        col += index * operand->col_step[d];
    }
    return offset_at(operand, row, col);
}

static bool is_by_channel(const struct rcc_host_step *step, const struct rcc_operand *to,
                          const struct rcc_instruction *value)
{
    if (value->opcode != RCC_HOST_LOAD)
        return value->opcode == RCC_HOST_CONSTANT;
    const struct rcc_operand *operand = &step->operands[value->operand];
    for (int d = 0; d < step->rank; d++)
        if (moves(step, operand, d) && !to->col_step[d])
            return false;
    return !operand->is_nibbles;
}

/* Follows the stored value back to its load, which it returns, or NULL. */
static const struct rcc_instruction *follow_ops(const struct rcc_host_step *step, struct rcc_map_pass *pass)
{
    const struct rcc_instruction *all = step->instructions,
                                 *value = &all[all[step->instruction_count - 1].sources[0]];
    bool gives_bytes = pass->to->dtype == RCC_I8;
    while ((value->opcode == RCC_HOST_GUARD && !gives_bytes) ||
           (value->opcode == RCC_HOST_CAST && value->dtype == pass->to->dtype)) {
        pass->is_guarded |= value->opcode == RCC_HOST_GUARD;
        value = &all[value->sources[0]];
    }
    while (value->opcode != RCC_HOST_LOAD) {
        bool commutes = value->opcode == RCC_HOST_ADD || value->opcode == RCC_HOST_MUL;
        int other = !(commutes && !is_by_channel(step, pass->to, &all[value->sources[1]]));
        bool rounds = gives_bytes && value->opcode == RCC_HOST_ROUND;
        bool combines = (commutes || value->opcode == RCC_HOST_SUB || value->opcode == RCC_HOST_DIV) &&
                        is_by_channel(step, pass->to, &all[value->sources[other]]);
        if (value->opcode == RCC_HOST_CAST) {
            /* Of a byte, these change nothing. */
            if (value->dtype != RCC_F32 && all[value->sources[0]].dtype != RCC_U8 &&
                all[value->sources[0]].dtype != RCC_I16)
                return NULL;
            if (!rcc_dtypes[value->dtype].is_float && rcc_dtypes[value->dtype].max < UINT8_MAX)
                return NULL;
        } else if ((rounds || combines) && rcc_dtypes[value->dtype].is_float &&
                   pass->op_count < RCC_MOST_PASS_OPS) {
            memmove(pass->ops + 1, pass->ops, (size_t)pass->op_count++ * sizeof *pass->ops);
            pass->ops[0] =
                (struct rcc_channel_op){value->opcode, rounds ? NULL : &all[value->sources[other]]};
        } else {
            return NULL;
        }
        const struct rcc_instruction *source = &all[value->sources[!other]];
        if (!rcc_dtypes[value->dtype].is_float && rcc_dtypes[source->dtype].is_float)
            return NULL;
        value = source;
    }
    return value;
}

/* Whether the step's one clear is the last surface of just the images that it fills. */
static bool clears_last_surface(const struct rcc_host_step *step, const struct rcc_operand *to, int channels)
{
    const struct rcc_region *clear = step->clears;
    return step->clear_count == 1 && clear->buffer == to->buffer && !to->first_row &&
           clear->offset == offset_at(to, 0, channels - channels % lanes_of(to)) &&
           clear->length == to->layout.row_block * RCC_ATOM_BYTES &&
           (clear->count == 1 || clear->stride == rcc_dtypes[to->dtype].size * to->layout.row_block_stride) &&
           places_filled(step, to->row_step) == clear->count * to->layout.row_block;
}

static bool fills_pixels(const struct rcc_host_step *step, struct rcc_map_pass *pass)
{
    const struct rcc_operand *to = pass->to;
    const struct rcc_instruction *load = follow_ops(step, pass);
    int64_t channels = places_filled(step, to->col_step), lanes = to->layout.col_block;
    if (!load || !channels || channels > RCC_MOST_PASS_SOURCES || to->first_col % lanes ||
        (lanes != lanes_of(to) && lanes != channels))
        return false;
    const struct rcc_operand *from = pass->from = &step->operands[load->operand];
    bool is_float = from->dtype == RCC_F16 || from->dtype == RCC_F32;
    bool is_signed = from->dtype == RCC_I8 && to->dtype == RCC_I8 && load->dtype == RCC_I8;
    if (is_float ? !rcc_dtypes[load->dtype].is_float : from->dtype != RCC_U8 && !is_signed)
        return false;
    unsigned pixel_dims = 0;
    for (int d = 0; d < step->rank; d++) {
        if (step->dims[d] > 1 && (from->row_step[d] || (to->row_step[d] && to->col_step[d])))
            return false;
        pixel_dims |= (unsigned)!to->col_step[d] << d;
        /* Whole atoms of these sources are fast as they are. */
        if ((is_float || is_signed) && from->col_step[d] == 1 && to->col_step[d] == 1 &&
            step->dims[d] >= lanes_of(to))
            return false;
    }
    if ((channels % lanes ? !clears_last_surface(step, to, (int)channels) : step->clear_count > 0) ||
        !is_linear(step, ~0U, from->col_step, from->first_col, from->layout.col_block) ||
        !take_dims(step, pixel_dims, pass))
        return false;
    pass->kind = RCC_FILL_PIXELS;
    pass->surface_bytes = rcc_dtypes[to->dtype].size * to->layout.col_block_stride;
    for (; pass->source_count < channels; pass->source_count++)
        pass->sources[pass->source_count] =
            rcc_channel_offset(step, to, from, pass->source_count) - pass->from_start;
    for (int d = 0; d < pass->rank; d++) {
        if (pass->to_steps[d] == rcc_dtypes[to->dtype].size * lanes && pass->dims[d] >= LONG_RUN) {
            run_along(pass, d);
            return true;
        }
    }
    return false;
}

static bool has_atoms_last(const struct rcc_host_step *step, const struct rcc_operand *operand)
{
    int last = step->rank - 1;
    int64_t lanes = lanes_of(operand);
    for (int d = 0; d < last; d++)
        if (step->dims[d] > 1 && operand->col_step[d] % lanes)
            return false;
    return step->dims[last] == lanes && operand->layout.col_block == lanes &&
           operand->first_col % lanes == 0 && operand->col_step[last] == 1 && !operand->row_step[last];
}

static bool add_view(const struct rcc_host_step *step, const struct rcc_operand *view,
                     struct rcc_map_pass *pass)
{
    int64_t steps[2][RCC_MAX_STEP_RANK];
    pass->from = pass->from ? pass->from : view;
    if (pass->source_count == RCC_MOST_PASS_SOURCES || view->buffer != pass->from->buffer ||
        view->dtype != pass->to->dtype || !has_atoms_last(step, view) ||
        !find_steps(step, view, ~0U, steps[0]) || !find_steps(step, pass->from, ~0U, steps[1]))
        return false;
    pass->sources[pass->source_count++] = offset_at(view, 0, 0) - offset_at(pass->from, 0, 0);
    return !memcmp(steps[0], steps[1], (size_t)step->rank * sizeof **steps);
}

static bool picks_atoms(const struct rcc_host_step *step, struct rcc_map_pass *pass)
{
    if (step->clear_count || !has_atoms_last(step, pass->to))
        return false;
    for (size_t i = step->instruction_count - 1; i-- > 0;) {
        const struct rcc_instruction *in = &step->instructions[i];
        bool fits = in->opcode == RCC_HOST_LOAD ? add_view(step, &step->operands[in->operand], pass)
                                                : in->opcode == RCC_HOST_MAX || in->opcode == RCC_HOST_CAST;
        if (!fits || (in->dtype != pass->to->dtype && (in->dtype != RCC_F32 || pass->to->dtype != RCC_F16)))
            return false;
    }
    if (!take_dims(step, ~(1U << (step->rank - 1)), pass))
        return false;
    pass->kind = RCC_PICK_ATOMS;
    int best = pass->rank - 1;
    for (int d = best; d-- > 0 && pass->dims[best] < LONG_RUN;)
        best = pass->dims[d] > pass->dims[best] ? d : best;
    run_along(pass, best);
    return true;
}

static bool all_serve_the_last(const struct rcc_host_step *step)
{
    bool is_used[RCC_MAX_STEP_INSTRUCTIONS] = {0};
    for (size_t i = step->instruction_count; i-- > 0;) {
        const struct rcc_instruction *in = &step->instructions[i];
        if (!is_used[i] && i + 1 < step->instruction_count)
            return false;
        for (int s = 0; s < rcc_opcodes[in->opcode].sources; s++)
            is_used[in->sources[s]] = true;
    }
    return true;
}

bool rcc_find_map_pass(const struct rcc_host_step *step, struct rcc_map_pass *out_pass)
{
    size_t count = step->instruction_count;
    if (!count || step->instructions[count - 1].opcode != RCC_HOST_STORE)
        return false;
    const struct rcc_operand *to = &step->operands[step->instructions[count - 1].operand];
    if ((to->dtype != RCC_F16 && to->dtype != RCC_I8) || to->layout.col_block > lanes_of(to) ||
        !all_serve_the_last(step))
        return false;
    *out_pass = (struct rcc_map_pass){.to = to};
    if (picks_atoms(step, out_pass))
        return true;
    *out_pass = (struct rcc_map_pass){.to = to};
    return fills_pixels(step, out_pass);
}

/* The last long dimension along which the first operand moves by just these steps, or -1. */
static int long_dim_by(const struct rcc_host_step *step, int64_t row_step, int64_t col_step)
{
    for (int d = step->rank - 2; d >= 0; d--)
        if (step->dims[d] >= 2 * LONG_RUN && step->operands->row_step[d] == row_step &&
            step->operands->col_step[d] == col_step)
            return d;
    return -1;
}

int rcc_step_long_dim(const struct rcc_host_step *step)
{
    if (step->dims[step->rank - 1] > RCC_MOST_SHORT_ROW || !step->operand_count)
        return -1;
    bool needs_rows = false, has_softmax = false, has_sum = false;
    for (size_t i = 0; i < step->instruction_count; i++) {
        const struct rcc_instruction *in = &step->instructions[i];
        int class = rcc_opcodes[in->opcode].class;
        bool takes_row = class == RCC_CLASS_ROW || class == RCC_CLASS_REDUCE;
        if (rcc_opcode_is_indexed(in->opcode) || rcc_opcode_finds_places(in->opcode) ||
            (class == RCC_CLASS_ROW && in->opcode != RCC_HOST_SOFTMAX) ||
            (takes_row && !rcc_dtypes[in->dtype].is_float))
            return -1;
        needs_rows |= takes_row;
        has_softmax |= in->opcode == RCC_HOST_SOFTMAX;
        has_sum |= in->opcode == RCC_HOST_ROW_SUM;
    }
    int in_planes = needs_rows ? long_dim_by(step, 0, 1) : -1;
    /* A map must be transposed on its way in. Nothing need be turned back if the softmax is summed. */
    return in_planes < 0 && has_softmax && has_sum ? long_dim_by(step, 1, 0) : in_planes;
}
