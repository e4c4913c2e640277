/* The graded recipes that tasks rest on. */
#pragma once

#include "ir/bundle/records.h"
#include "ir/schedule/task.h"

enum rcc_recipe {
#define RCC_RECIPE(id, ...) RCC_RECIPE_##id,
#include "ir/schedule/recipes.def"
#undef RCC_RECIPE
    RCC_RECIPE_COUNT
};

struct rcc_recipe_info {
    const char *name;
    enum rcc_grade grade;
    enum rcc_target targets;
    const char *summary;
};

extern const struct rcc_recipe_info rcc_recipes[RCC_RECIPE_COUNT];

/* The longest lines that standalone tasks were run with. Near the field's limit of 8191 they come out wrong.
 */
enum { RCC_MAX_STREAM_ATOMS = 8000, RCC_MAX_LUT_ATOMS = 8176, RCC_MAX_INT32_ATOMS = 1024 };

/* Smaller look-up tasks have timed out after other work (gregordinary/rockchip-npu-notes). */
enum { RCC_MIN_LUT_ELEMENTS = 4096 };

/* A larger tile of a cube runs as that cube, a surface a line, up to the sizes that oRKLLM/ork-driver tests.
 */
enum { RCC_MAX_STREAM_ROWS = 256, RCC_MAX_STREAM_COLS = 4096 };

enum { RCC_MAX_PER_CHANNEL_ROWS = 128, RCC_MAX_PER_CHANNEL_COLS = 512 };

/* Sizes at the limit of their 13-bit fields have given wrong results (gregordinary/rockchip-npu-notes). */
enum { RCC_MAX_TASK_COLS = 8160 };

/* The most channels and filters that have gone from int8 cubes to int8 (boydjohnson/iree-rocket). */
enum { RCC_MAX_NARROWED_K = 1344, RCC_MAX_NARROWED_N = 1792 };

#define RCC_RECIPE_BIT(id) (UINT64_C(1) << RCC_RECIPE_##id)

/* A bit for each recipe that the task rests on, found from its types, forms and sizes alone. */
uint64_t rcc_task_recipes(const struct rcc_task *task);

/* The widest map, with its padding, that a task may pool in windows of this size and stride. */
int64_t rcc_widest_pool(const struct rcc_window *window);

/* Products have followed a task that loads their table only in int8 (oRKLLM/ork-driver). */
static inline bool rcc_may_use_earlier_table(const struct rcc_task *task)
{
    return task->kind == RCC_KIND_STREAM || task->in == RCC_I8;
}

/* True if no recipe lets the task share a job. */
bool rcc_task_runs_alone(const struct rcc_task *task);

/* The recipes, from those allowed, by which `task` follows `before` in a job; 0 if it may not. */
uint64_t rcc_chain_recipes(const struct rcc_task *before, const struct rcc_task *task, uint64_t allowed);

/* What the task also rests on in a chain with ping-pong on. */
uint64_t rcc_ping_pong_recipes(const struct rcc_task *task);

/* The worst grade among them. */
enum rcc_grade rcc_recipes_grade(uint64_t recipes);

/* The recipes of at least this grade that every driver of the target runs. */
uint64_t rcc_allowed_recipes(enum rcc_grade evidence, enum rcc_target target);
