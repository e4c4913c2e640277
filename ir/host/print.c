/* Host steps as text. */
#include <inttypes.h>

#include "ir/base/words.h"
#include "ir/host/bounds.h"

static bool is_worth_naming(int opcode)
{
    return opcode != RCC_HOST_LOAD && opcode != RCC_HOST_STORE && opcode != RCC_HOST_CAST &&
           rcc_opcodes[opcode].class != RCC_CLASS_SOURCE;
}

static const char *name_without_arithmetic(const struct rcc_host_step *step)
{
    const struct rcc_operand *read = NULL, *written = NULL;
    for (size_t i = 0; i < step->operand_count; i++)
        *(step->operands[i].is_written ? &written : &read) = &step->operands[i];
    if (!written)
        return "clear";
    if (!read)
        return "fill";
    return read->dtype == written->dtype ? "layout change" : "layout and type change";
}

void rcc_host_step_summarise(const struct rcc_host_step *step, char *out, size_t size)
{
    enum { MOST_NAMES = 6 };
    int opcodes[RCC_MAX_STEP_INSTRUCTIONS], repeats[RCC_MAX_STEP_INSTRUCTIONS], count = 0;
    for (size_t i = 0; i < step->instruction_count; i++) {
        int opcode = step->instructions[i].opcode;
        if (count && opcodes[count - 1] == opcode) {
            repeats[count - 1]++;
        } else if (is_worth_naming(opcode)) {
            opcodes[count] = opcode;
            repeats[count++] = 1;
        }
    }
    size_t length = (size_t)snprintf(out, size, "%s", count ? "" : name_without_arithmetic(step));
    for (int i = 0; i < count && i < MOST_NAMES && length < size; i++)
        length += (size_t)snprintf(out + length, size - length, repeats[i] > 1 ? "%s%s x%d" : "%s%s",
                                   i ? ", " : "", rcc_opcodes[opcodes[i]].name, repeats[i]);
    if (count > MOST_NAMES && length < size)
        snprintf(out + length, size - length, ", ...");
}

static void print_term(int64_t factor, const char *name, bool *is_first, FILE *out)
{
    if (!factor)
        return;
    fputs(factor < 0 ? "-" : *is_first ? "" : "+", out);
    if (factor != 1 && factor != -1)
        fprintf(out, "%" PRIu64 "*", factor < 0 ? -(uint64_t)factor : (uint64_t)factor);
    fputs(name, out);
    *is_first = false;
}

/* As in "64+8*i0+i1". */
static void print_coordinate(int64_t first, const int64_t *steps, int rank, int64_t index_step, FILE *out)
{
    bool is_first = !first;
    if (first)
        fprintf(out, "%" PRId64, first);
    for (int d = 0; d < rank; d++)
        print_term(steps[d], (char[]){'i', (char)('0' + d), 0}, &is_first, out);
    print_term(index_step, "index", &is_first, out);
    if (is_first)
        fputc('0', out);
}

static void print_operand(const struct rcc_operand *operand, int rank, FILE *out)
{
    fprintf(out, " buffer%" PRIu32 "+%" PRId64 " %s%s[", operand->buffer, operand->offset,
            rcc_dtypes[operand->dtype].name, operand->is_nibbles ? " nibbles" : "");
    print_coordinate(operand->first_row, operand->row_step, rank, operand->index_row_step, out);
    fputs(", ", out);
    print_coordinate(operand->first_col, operand->col_step, rank, operand->index_col_step, out);
    fputc(']', out);
    if (operand->layout.row_block > 1)
        fprintf(out, " in %" PRId64 "x%" PRId64 " blocks", operand->layout.row_block,
                operand->layout.col_block);
}

static void print_instruction(const struct rcc_host_step *step, size_t at, FILE *out)
{
    const struct rcc_instruction *in = &step->instructions[at];
    const struct rcc_opcode_info *info = &rcc_opcodes[in->opcode];
    if (!rcc_opcode_stores(in->opcode))
        fprintf(out, "v%zu = ", at);
    fprintf(out, "%s.%s", info->name, rcc_dtypes[in->dtype].name);
    for (int i = 0; i < info->sources; i++)
        fprintf(out, "%s v%d", i ? "," : "", in->sources[i]);
    if (info->class == RCC_CLASS_MEMORY)
        print_operand(&step->operands[in->operand], step->rank, out);
    if (rcc_opcode_finds_places(in->opcode) || in->opcode == RCC_HOST_SCATTER)
        fprintf(out, ", %" PRId64, in->integer);
    else if (in->opcode == RCC_HOST_WORD)
        fprintf(out, ", %s", rcc_words[in->integer].name);
    else if (in->opcode == RCC_HOST_POSITION)
        fprintf(out, " i%" PRId64, in->integer);
    else if (in->opcode == RCC_HOST_CONSTANT && !rcc_dtypes[in->dtype].is_float)
        fprintf(out, " %" PRId64, in->integer);
    else if (info->class == RCC_CLASS_SOURCE || info->class == RCC_CLASS_ROW)
        fprintf(out, "%s %g", info->sources ? "," : "", in->real);
    fputc('\n', out);
}

void rcc_host_step_print(const struct rcc_host_step *step, const char *indent, FILE *out)
{
    for (size_t i = 0; i < step->clear_count; i++) {
        const struct rcc_region *clear = &step->clears[i];
        fprintf(out,
                "%sclear buffer%" PRIu32 "+%" PRId64 ", %" PRId64 " x %" PRId64 " bytes, %" PRId64 " apart\n",
                indent, clear->buffer, clear->offset, clear->count, clear->length, clear->stride);
    }
    fprintf(out, "%sfor", indent);
    for (int d = 0; d < step->rank; d++)
        fprintf(out, "%s i%d < %" PRId64, d ? "," : "", d, step->dims[d]);
    fputc('\n', out);
    for (size_t at = 0; at < step->instruction_count; at++) {
        fprintf(out, "%s  ", indent);
        print_instruction(step, at, out);
    }
}
