/* The registers of the task being emitted, set by named and range-checked fields. */
#pragma once

#include "compiler/emit/task_words.h"
#include "ir/hw/regs.h"

/* Every register starts at 0. After the first fault, which is reported, `failed` stays set. */
struct rcc_registers {
    struct rcc_ctx *ctx;
    const struct rcc_task *task;
    uint32_t values[RCC_REG_COUNT];
    struct {
        enum rcc_reg reg;
        struct rcc_relocation relocation;
    } addresses[RCC_MAX_TASK_RELOCATIONS];
    int address_count;
    bool failed;
};

void rcc_refuse_task(struct rcc_registers *r, const char *format, ...) RCC_PRINTF(2);

/* A value that does not fit is a fault, never masked. */
void rcc_set_field(struct rcc_registers *r, enum rcc_field field, int64_t value);

/* The same for a field that holds an fp16 value, which is never rounded. */
void rcc_set_half(struct rcc_registers *r, enum rcc_field field, float value);

/* Points an address register at the start of `region`, all of which the task may touch through it. */
void rcc_set_address(struct rcc_registers *r, enum rcc_reg reg, struct rcc_region region,
                     enum rcc_access access);

/* The code of a type in the precision fields. */
int rcc_precision(enum rcc_dtype dtype);

enum rcc_alu { RCC_ALU_MAX, RCC_ALU_MIN, RCC_ALU_ADD, RCC_ALU_DIVIDE, RCC_ALU_SUBTRACT };

/* What the hardware walks: a picture of `width` by `height` pixels with `channels` results each. */
struct rcc_cube_size {
    int64_t width, height, channels;
};

/* Sets DPU and DPU_RDMA behind a convolution. `skips_cpend` is OD_BYPASS. */
void rcc_set_conv_output(struct rcc_registers *r, struct rcc_cube_size size, bool skips_cpend);

/* Sets DPU and DPU_RDMA for a standalone task. */
void rcc_set_stream(struct rcc_registers *r);

/* Put the bias, gains, zero points and integer clamp into a pipeline that passed values through. */
void rcc_set_product_gains(struct rcc_registers *r);
void rcc_set_stream_gains(struct rcc_registers *r);

/* Puts the task's LUT into a pipeline whose BN and EW units were bypassed. */
void rcc_set_lut(struct rcc_registers *r, struct rcc_cube_size size);

void rcc_append_lut_load(const struct rcc_task *task, struct rcc_task_words *out);

/* Sets PPU and PPU_RDMA. */
void rcc_set_pool(struct rcc_registers *r);
