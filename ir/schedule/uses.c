#include "ir/schedule/uses.h"

static void visit_task(const struct rcc_task *task, int core, rcc_use_visitor *visit, void *context)
{
    struct rcc_footprint footprint = rcc_task_footprint(task);
    for (int i = 0; i < footprint.read_count; i++)
        visit(context, &(struct rcc_use){footprint.reads[i], core, false, false, task->node});
    bool has_gaps = task->kind == RCC_KIND_STREAM ? rcc_is_notched_copy(task)
                                                  : rcc_output_width(&task->geometry) < task->c.width;
    visit(context, &(struct rcc_use){footprint.write, core, true, has_gaps, task->node});
}

static bool fills_extent(const struct rcc_host_step *step, const struct rcc_operand *operand, int64_t length)
{
    int64_t elements = 1;
    for (int d = 0; d < step->rank; d++)
        if (operand->row_step[d] || operand->col_step[d])
            elements *= step->dims[d];
    return !operand->index_count && !operand->is_nibbles &&
           elements * rcc_dtypes[operand->dtype].size == length;
}

static void visit_operands(const struct rcc_scheduled_step *scheduled, bool written, rcc_use_visitor *visit,
                           void *context)
{
    const struct rcc_host_step *step = &scheduled->step;
    for (size_t i = 0; i < step->operand_count; i++) {
        const struct rcc_operand *operand = &step->operands[i];
        if ((operand->is_written != 0) != written)
            continue;
        struct rcc_region extent = rcc_operand_extent(step, operand);
        bool has_gaps = written && !fills_extent(step, operand, extent.length);
        visit(context, &(struct rcc_use){extent, RCC_HOST, written, has_gaps, scheduled->node});
    }
}

void rcc_step_visit_uses(const struct rcc_scheduled_step *scheduled, rcc_use_visitor *visit, void *context)
{
    for (size_t i = 0; i < scheduled->step.clear_count; i++)
        visit(context, &(struct rcc_use){scheduled->step.clears[i], RCC_HOST, true, false, scheduled->node});
    visit_operands(scheduled, false, visit, context);
    visit_operands(scheduled, true, visit, context);
}

void rcc_job_visit_uses(const struct rcc_job *job, rcc_use_visitor *visit, void *context)
{
    for (size_t t = 0; t < job->tasks.count; t++)
        visit_task(&job->tasks.items[t], job->core, visit, context);
}

void rcc_stage_visit_uses(const struct rcc_stage *stage, rcc_use_visitor *visit, void *context)
{
    for (size_t j = 0; j < stage->jobs.count; j++)
        rcc_job_visit_uses(&stage->jobs.items[j], visit, context);
    for (size_t s = 0; s < stage->steps.count; s++)
        rcc_step_visit_uses(&stage->steps.items[s], visit, context);
}

struct rcc_region rcc_io_region(const struct rcc_io_tensor *tensor)
{
    int64_t bytes = rcc_shape_elements(&tensor->shape) * rcc_dtypes[tensor->dtype].size;
    return (struct rcc_region){tensor->at.buffer, 0, tensor->at.offset, bytes, 1, bytes};
}
