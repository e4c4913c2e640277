/* Lowers lengths, which the runtime works out and hands to the host steps as one more input. */
#include "compiler/lower/lower_ops.h"

static int64_t place_of(const struct rcc_program *program, struct rcc_length length)
{
    size_t i = 0;
    while (i < program->lengths.count && !rcc_length_equal(program->lengths.items[i], length))
        i++;
    return (int64_t)i;
}

void rcc_add_lengths_input(struct rcc_lowering *l)
{
    struct rcc_program *program = l->program;
    for (size_t id = 0; id < l->graph->nodes.count; id++) {
        const struct rcc_node *node = l->graph->nodes.items[id];
        if (node->length.formula && place_of(program, node->length) == (int64_t)program->lengths.count) {
            RCC_PUSH(&l->ctx->arena, &program->lengths, node->length);
            l->node = node;
        }
    }
    if (!program->lengths.count)
        return;
    struct rcc_program_tensor input = {"the run's lengths", {1, {(int64_t)program->lengths.count}}, NULL};
    input.storage = rcc_new_dense(l, RCC_I64, &input.shape).storage;
    input.storage->name = input.name;
    input.storage->home = RCC_HOME_INPUT;
    RCC_PUSH(&l->ctx->arena, &program->inputs, input);
}

struct rcc_view rcc_lower_length(struct rcc_lowering *l)
{
    const struct rcc_program_tensor *input = &l->program->inputs.items[l->program->inputs.count - 1];
    struct rcc_view all = rcc_dense_view(input->storage, &input->shape);
    struct rcc_view one = rcc_view_slice(&all, 0, place_of(l->program, l->node->length), 1, 1);
    one.shape.rank = 0;
    return one;
}
