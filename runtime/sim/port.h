/* Where the atoms of a tensor lie. One form covers every DMA engine of the chip. */
#pragma once

#include "runtime/sim/sim.h"

struct rcc_sim_core;

enum { RCC_SIM_ATOM = 16 };

/* Index i is at (i / period) * outer + (i % period) * inner bytes. */
struct rcc_sim_axis {
    int64_t count, period, outer, inner;
};

static inline struct rcc_sim_axis rcc_sim_even_axis(int64_t count, int64_t stride)
{
    return (struct rcc_sim_axis){count, 1, stride, 0};
}

/* Surface s of pixel x in line y is at address + surfaces(s) + lines(y) + x * pixel_stride. */
struct rcc_sim_port {
    enum rcc_reg reg; /* that holds the address */
    struct rcc_sim_axis surfaces, lines;
    int64_t width, pixel_stride;

    /* Set by rcc_sim_port_open. */
    int64_t address, first, end;
    uint8_t *memory; /* at `address`; NULL if the port is not in use */
};

/* `size` contiguous bytes, rounded up to whole atoms. */
struct rcc_sim_port rcc_sim_plain_port(enum rcc_reg reg, int64_t size);

/* Stops unless the address is aligned and one mapping holds every atom. */
bool rcc_sim_port_open(struct rcc_sim_core *core, struct rcc_sim_port *port, bool write);

int64_t rcc_sim_port_bytes(const struct rcc_sim_port *port);
bool rcc_sim_ports_equal(const struct rcc_sim_port *a, const struct rcc_sim_port *b);

/* Stops if `output` writes an atom that `input` reads: the result would depend on the timing of the engines.
 */
bool rcc_sim_ports_apart(struct rcc_sim_core *core, const struct rcc_sim_port *output,
                         const struct rcc_sim_port *input);

uint8_t *rcc_sim_port_atom(const struct rcc_sim_port *port, int64_t surface, int64_t y, int64_t x);

enum { RCC_SIM_MAX_PATCH_SURFACES = 64 };

/* Pixels are counted along each line in turn. */
struct rcc_sim_patch {
    int first_pixel, pixels, first_surface, surfaces;
};

/* Copy between a port and `atoms`, which is [pixel][surface]. */
void rcc_sim_gather(const struct rcc_sim_port *port, struct rcc_sim_patch patch, uint8_t *atoms);
void rcc_sim_scatter(const struct rcc_sim_port *port, struct rcc_sim_patch patch, const uint8_t *atoms);
