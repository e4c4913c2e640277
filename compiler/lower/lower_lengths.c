/* Lowers lengths, which the runtime works out and hands to the host steps as one more input. */
#include "compiler/lower/lower_ops.h"

static int64_t place_of(const struct rcc_program *program, struct rcc_length length)
{
    size_t i = 0;
    while (i < program->lengths.count && !rcc_length_equal(program->lengths.items[i], length))
        i++;
    return (int64_t)i;
}

/* `chosen` is by node, or NULL for all. */
static void list_lengths(struct rcc_lowering *l, const bool *chosen)
{
    struct rcc_program *program = l->program;
    for (size_t id = 0; id < l->graph->nodes.count; id++) {
        const struct rcc_node *node = l->graph->nodes.items[id];
        if ((!chosen || chosen[id]) && node->length.formula &&
            place_of(program, node->length) == (int64_t)program->lengths.count) {
            RCC_PUSH(&l->ctx->arena, &program->lengths, node->length);
            l->node = node;
        }
    }
}

static void add_input(struct rcc_lowering *l, const char *name, size_t count, bool is_steady)
{
    if (!count)
        return;
    struct rcc_program_tensor input = {name, {1, {(int64_t)count}}, NULL};
    input.storage = rcc_new_dense(l, RCC_I64, &input.shape).storage;
    input.storage->name = name;
    input.storage->home = RCC_HOME_INPUT;
    input.storage->is_steady = is_steady;
    RCC_PUSH(&l->ctx->arena, &l->program->inputs, input);
}

void rcc_add_length_inputs(struct rcc_lowering *l, const bool *is_steady)
{
    struct rcc_program *program = l->program;
    if (l->search->optimise)
        list_lengths(l, is_steady);
    program->steady_length_count = program->lengths.count;
    list_lengths(l, NULL);
    add_input(l, "the run's lengths", program->lengths.count, false);
    add_input(l, "the steady inputs' lengths", program->steady_length_count, true);
}

struct rcc_view rcc_lower_length(struct rcc_lowering *l)
{
    int64_t place = place_of(l->program, l->node->length);
    bool is_steady = place < (int64_t)l->program->steady_length_count;
    const struct rcc_program_tensor *input = &l->program->inputs.items[l->graph->inputs.count + is_steady];
    struct rcc_view all = rcc_dense_view(input->storage, &input->shape);
    struct rcc_view one = rcc_view_slice(&all, 0, place, 1, 1);
    one.shape.rank = 0;
    return one;
}
