/* Decides where each node runs, and in what precision, before any is lowered. */
#pragma once

#include "compiler/lower/lowering.h"

/* A node that depthwise convolutions compute from `map`. */
struct rcc_channel_work {
    const struct rcc_node *map;
    float *scales, *offsets; /* for each channel, or NULL */
    bool keeps_larger;       /* of that result and the map */
    bool takes_mean;         /* of each channel, instead */
};

/* What is known of a node before it is lowered. */
struct rcc_placement {
    bool is_live, is_output;
    int update_count;             /* of state */
    bool stays_fp32;              /* an f32 value that is never rounded to fp16, but as a product's operand */
    bool is_exact;                /* and not even there */
    bool is_in_strand;            /* an f32 value that stays in fp16 between convolutions, under a guard */
    bool is_read_whole;           /* some user does more than look it up or round it to fp16 */
    int user_count;               /* operands of live nodes and outputs that name it */
    bool is_absorbed;             /* a later node computes it as part of its own work */
    bool suits_chain;             /* a softmax that stays on the NPU if its operand is there */
    bool meets_host;              /* the host reads it, and not for a bias that more rows would fuse */
    bool is_near_matmul;          /* a run of elementwise ops joins it to one */
    bool is_map;                  /* it lies in a map, as the result of a convolution does */
    bool feeds_maps;              /* every user reads it from a map */
    bool misses_table;            /* it is on the host only for being small */
    const char *host_reason;      /* why an elementwise or row op must run on the host, or NULL */
    bool needs_relative_accuracy; /* as a divisor does: small values matter as much as large ones */
    int64_t block_k; /* of a matmul: the host hands it its features in blocks of so many columns */
    const struct rcc_curve *curve; /* computes the node from `source`, if a table does */
    const struct rcc_node *source;
    struct rcc_channel_work filters;
    struct rcc_int_layer *int_layer; /* the int8 convolution that ends in this node, or NULL */
};

/* placement.c */
void rcc_place_nodes(struct rcc_lowering *l);
/* With the nodes that it absorbed since `source`, which may be NULL. */
void rcc_move_run_to_host(struct rcc_placement *placements, const struct rcc_node *node,
                          const struct rcc_node *source, const char *reason);

/* host_curves.c: takes tables back where the host is faster. It needs to know the maps. */
void rcc_place_curves_beside_matmuls(struct rcc_lowering *l);

/* precision.c: sets stays_fp32, is_exact and the host_reason that follows from them. */
void rcc_place_precision(struct rcc_lowering *l);

/* place_maps.c. The first needs each op that must run on the host to have its reason, and the second each op
 * that will. */
void rcc_find_maps(struct rcc_lowering *l);
void rcc_find_map_feeders(struct rcc_lowering *l);

/* channel_filters.c */
void rcc_place_channel_filters(struct rcc_lowering *l);

/* lower_curve.c: gives a table or a host_reason to each float op that exact tasks cannot compute. */
void rcc_place_curves(struct rcc_lowering *l);

/* exact_tasks.c */
bool rcc_node_number(const struct rcc_node *node, double *out_value);
/* True if rounding to fp16 keeps the number's relative precision. */
bool rcc_fits_fp16(double number);
/* Returns the operand that is the tasks' input, or NULL if there are no such tasks. Either operand of a task
 * may be RCC_CURVE_NUMBER. */
const struct rcc_node *rcc_exact_tasks(const struct rcc_search *search, const struct rcc_node *node,
                                       struct rcc_curve *out_curve);
