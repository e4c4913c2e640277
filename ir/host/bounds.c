/* What a host step may touch, and whether it is safe to run. */
#include "ir/host/bounds.h"

#include "ir/base/numbers.h"
#include "ir/base/words.h"

/* Far above any real size, and low enough that the executor's sums cannot overflow. */
#define LIMIT (INT64_C(1) << 40)

static bool within(int64_t value, int64_t low, int64_t high)
{
    return value >= low && value <= high;
}

/* Past the limit, any value that is also past it will do. */
static int64_t capped_product(int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product) || !within(product, -LIMIT, LIMIT))
        return 4 * LIMIT;
    return product;
}

static void widen(struct rcc_reach *span, int64_t step, int64_t count)
{
    int64_t move = capped_product(step, rcc_max(count, 1) - 1);
    *(move < 0 ? &span->low : &span->high) += move;
}

struct rcc_reach rcc_operand_reach(const struct rcc_host_step *step, const struct rcc_operand *operand,
                                   bool of_rows)
{
    int64_t first = of_rows ? operand->first_row : operand->first_col;
    struct rcc_reach span = {first, first};
    for (int d = 0; d < step->rank; d++)
        widen(&span, of_rows ? operand->row_step[d] : operand->col_step[d], step->dims[d]);
    widen(&span, of_rows ? operand->index_row_step : operand->index_col_step, operand->index_count);
    return span;
}

static int64_t place(int64_t at, int64_t block, int64_t block_stride, int64_t stride)
{
    return capped_product(at / block, block_stride) + capped_product(at % block, stride);
}

/* Blocks may interleave, so an end of the span's first or last block can lie further out than its own ends.
 */
static struct rcc_reach places(struct rcc_reach span, int64_t block, int64_t block_stride, int64_t stride)
{
    struct rcc_reach out = {place(span.low, block, block_stride, stride),
                            place(span.high, block, block_stride, stride)};
    if (span.low / block != span.high / block) {
        out.low = rcc_min(out.low, place(rcc_round_up(span.low, block), block, block_stride, stride));
        out.high = rcc_max(out.high, place(span.high / block * block - 1, block, block_stride, stride));
    }
    return out;
}

struct rcc_region rcc_operand_extent(const struct rcc_host_step *step, const struct rcc_operand *operand)
{
    const struct rcc_layout *layout = &operand->layout;
    struct rcc_reach rows = places(rcc_operand_reach(step, operand, true), layout->row_block,
                                   layout->row_block_stride, layout->row_stride);
    struct rcc_reach cols =
        places(rcc_operand_reach(step, operand, false), layout->col_block, layout->col_block_stride, 1);
    int64_t bits = operand->is_nibbles ? 4 : 8 * rcc_dtypes[operand->dtype].size;
    int64_t start = (rows.low + cols.low) * bits / 8,
            end = rcc_ceil_div((rows.high + cols.high + 1) * bits, 8);
    return (struct rcc_region){
        .buffer = operand->buffer, .offset = operand->offset + start, .length = end - start, .count = 1};
}

static const char *region_fault(const struct rcc_region *region, const int64_t *sizes, size_t count)
{
    if (region->buffer >= count)
        return "a buffer does not exist";
    if (region->count < 0 || region->length < 0 || (region->count > 1 && region->stride < region->length))
        return "a cleared region is malformed";
    if (!within(region->offset, 0, LIMIT) || region->length > LIMIT ||
        region->offset + capped_product(rcc_max(region->count, 1) - 1, region->stride) + region->length >
            rcc_min(sizes[region->buffer], LIMIT))
        return "an access leaves its buffer";
    return NULL;
}

static const char *operand_fault(const struct rcc_host_step *step, const struct rcc_operand *operand,
                                 const int64_t *sizes, size_t count)
{
    const struct rcc_layout *layout = &operand->layout;
    if (operand->dtype >= RCC_DTYPE_COUNT || (operand->is_nibbles && operand->dtype != RCC_I4))
        return "an operand has an unknown type";
    if (!within(operand->offset, 0, LIMIT) || operand->offset % rcc_dtypes[operand->dtype].size)
        return "an operand's offset is out of range or misaligned";
    if (!within(layout->row_block, 1, LIMIT) || !within(layout->col_block, 1, LIMIT) ||
        !within(layout->row_block_stride, 0, LIMIT) || !within(layout->row_stride, 0, LIMIT) ||
        !within(layout->col_block_stride, 0, LIMIT))
        return "an operand's layout is malformed";
    if (!within(operand->first_row, 0, LIMIT) || !within(operand->first_col, 0, LIMIT) ||
        !within(operand->index_count, 0, LIMIT))
        return "an operand's rows or columns are out of range";
    struct rcc_reach rows = rcc_operand_reach(step, operand, true),
                     cols = rcc_operand_reach(step, operand, false);
    if (rows.low < 0 || cols.low < 0 || rows.high > LIMIT || cols.high > LIMIT)
        return "an operand's rows or columns are out of range";
    struct rcc_region extent = rcc_operand_extent(step, operand);
    return region_fault(&extent, sizes, count);
}

static enum rcc_domain source_domain(const struct rcc_host_step *step, const struct rcc_instruction *in,
                                     int source)
{
    return rcc_domain_of(step->instructions[in->sources[source]].dtype);
}

static const char *source_fault(const struct rcc_host_step *step, size_t at)
{
    const struct rcc_instruction *in = &step->instructions[at];
    const struct rcc_opcode_info *info = &rcc_opcodes[in->opcode];
    bool converts =
        info->class == RCC_CLASS_MEMORY || in->opcode == RCC_HOST_CAST || in->opcode == RCC_HOST_TOP_PLACES;
    for (int i = 0; i < info->sources; i++) {
        if (in->sources[i] >= at || rcc_opcode_stores(step->instructions[in->sources[i]].opcode))
            return "an instruction reads a value that is not defined before it";
        enum rcc_domain from = source_domain(step, in, i), to = rcc_domain_of(in->dtype);
        if (in->opcode == RCC_HOST_BITS       ? from == RCC_DOMAIN_I64 || to == RCC_DOMAIN_I64
            : in->opcode == RCC_HOST_SUPPRESS ? from != RCC_DOMAIN_F32
                                              : !converts && from != to)
            return "an instruction reads a value of another domain";
    }
    return NULL;
}

static const char *access_fault(const struct rcc_host_step *step, const struct rcc_instruction *in)
{
    if (in->operand >= step->operand_count)
        return "an instruction names an operand that does not exist";
    const struct rcc_operand *operand = &step->operands[in->operand];
    if (rcc_opcode_stores(in->opcode) && !operand->is_written)
        return "a store goes to an operand that is not marked as written";
    if (rcc_opcode_is_indexed(in->opcode) &&
        (operand->index_count < 1 ||
         source_domain(step, in, rcc_opcodes[in->opcode].sources - 1) == RCC_DOMAIN_F32))
        return "an indexed access lacks an integer index or its bound";
    if (in->opcode == RCC_HOST_SUPPRESS &&
        (operand->dtype != RCC_F32 || operand->index_count != RCC_BOX_NUMBERS))
        return "boxes are not four f32 numbers each";
    if (in->opcode == RCC_HOST_SCATTER && in->integer != RCC_MERGE_REPLACE &&
        (!within(in->integer, RCC_MERGE_ADD, RCC_MERGE_MIN) ||
         (operand->dtype != RCC_F32 && operand->dtype != RCC_I64) ||
         source_domain(step, in, 0) != rcc_domain_of(operand->dtype)))
        return "a scatter cannot merge in that way";
    return NULL;
}

static const char *instruction_fault(const struct rcc_host_step *step, size_t at)
{
    const struct rcc_instruction *in = &step->instructions[at];
    if (in->opcode >= RCC_OPCODE_COUNT || in->dtype >= RCC_DTYPE_COUNT)
        return "an instruction has an unknown opcode or type";
    const struct rcc_opcode_info *info = &rcc_opcodes[in->opcode];
    if (info->domains == (rcc_dtypes[in->dtype].is_float ? RCC_DOMAINS_INTEGER : RCC_DOMAINS_FLOAT))
        return "an instruction does not exist for its type";
    if (in->opcode == RCC_HOST_POSITION && !within(in->integer, 0, step->rank - 1))
        return "a position names a dimension that does not exist";
    if ((in->opcode == RCC_HOST_WORD && !within(in->integer, 0, RCC_WORD_COUNT - 1)) ||
        (in->opcode == RCC_HOST_GUARD && !within(in->integer, 0, RCC_GUARD_KIND_COUNT - 1)))
        return "an instruction has an unknown opcode or type";
    int64_t length = step->dims[step->rank - 1];
    if (rcc_opcode_finds_places(in->opcode) &&
        (in->dtype != RCC_I32 || !within(in->integer, 1, length) || length > INT32_MAX))
        return "the places to find do not fit the row";
    const char *fault = source_fault(step, at);
    return fault || info->class != RCC_CLASS_MEMORY ? fault : access_fault(step, in);
}

static bool moves_along_row(const struct rcc_host_step *step, const struct rcc_instruction *in,
                            const bool *varies)
{
    int last = step->rank - 1;
    if (in->opcode == RCC_HOST_POSITION)
        return in->integer == last;
    if (rcc_opcode_finds_places(in->opcode))
        return true;
    if (rcc_opcodes[in->opcode].class != RCC_CLASS_MEMORY)
        return false;
    const struct rcc_operand *operand = &step->operands[in->operand];
    return operand->row_step[last] || operand->col_step[last] ||
           (rcc_opcode_is_indexed(in->opcode) && varies[in->sources[rcc_opcodes[in->opcode].sources - 1]]);
}

static const char *program_fault(const struct rcc_host_step *step)
{
    bool varies[RCC_MAX_STEP_INSTRUCTIONS] = {false};
    for (size_t at = 0; at < step->instruction_count; at++) {
        const char *fault = instruction_fault(step, at);
        if (fault)
            return fault;
        const struct rcc_instruction *in = &step->instructions[at];
        const struct rcc_opcode_info *info = &rcc_opcodes[in->opcode];
        varies[at] = moves_along_row(step, in, varies);
        if (rcc_opcode_stores(in->opcode) && !varies[at] && varies[in->sources[0]] &&
            step->dims[step->rank - 1] > 1)
            return "a whole row is stored in one place";
        for (int i = 0; i < info->sources && info->class != RCC_CLASS_REDUCE; i++)
            varies[at] |= varies[in->sources[i]];
    }
    return NULL;
}

const char *rcc_host_step_fault(const struct rcc_host_step *step, const int64_t *buffer_sizes,
                                size_t buffer_count)
{
    if (!within(step->rank, 1, RCC_MAX_STEP_RANK))
        return "the rank is out of range";
    int64_t elements = 1;
    for (int d = 0; d < step->rank; d++) {
        elements = capped_product(elements, step->dims[d]);
        if (!within(elements, 1, LIMIT))
            return "the shape is empty or too large";
    }
    if (step->instruction_count > RCC_MAX_STEP_INSTRUCTIONS)
        return "the program is too long";
    const char *fault = NULL;
    for (size_t i = 0; i < step->clear_count && !fault; i++)
        fault = region_fault(&step->clears[i], buffer_sizes, buffer_count);
    for (size_t i = 0; i < step->operand_count && !fault; i++)
        fault = operand_fault(step, &step->operands[i], buffer_sizes, buffer_count);
    return fault ? fault : program_fault(step);
}
