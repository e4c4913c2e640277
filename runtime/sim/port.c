#include "runtime/sim/port.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/sim/core.h"
#include "runtime/sim/space.h"

static int64_t axis_offset(const struct rcc_sim_axis *axis, int64_t index)
{
    if (axis->period == 1)
        return index * axis->outer;
    return index / axis->period * axis->outer + index % axis->period * axis->inner;
}

/* Strides may be negative, so the extremes are at the ends of the first, the last whole or the last period.
 */
static void widen_range(struct rcc_sim_port *port, const struct rcc_sim_axis *axis)
{
    int64_t last = axis->count - 1, last_start = last - last % axis->period, low = 0, high = 0;
    int64_t corners[] = {axis->period - 1, last_start - axis->period, last_start - 1, last_start, last};
    for (size_t i = 0; i < RCC_COUNT(corners); i++) {
        int64_t offset = axis_offset(axis, rcc_min(rcc_max(corners[i], 0), last));
        low = rcc_min(low, offset);
        high = rcc_max(high, offset);
    }
    port->first += low;
    port->end += high;
}

struct rcc_sim_port rcc_sim_plain_port(enum rcc_reg reg, int64_t size)
{
    return (struct rcc_sim_port){.reg = reg,
                                 .surfaces = rcc_sim_even_axis(1, 0),
                                 .lines = rcc_sim_even_axis(1, 0),
                                 .width = rcc_ceil_div(size, RCC_SIM_ATOM),
                                 .pixel_stride = RCC_SIM_ATOM};
}

bool rcc_sim_port_open(struct rcc_sim_core *core, struct rcc_sim_port *port, bool write)
{
    port->address = port->first = rcc_sim_reg(core, port->reg);
    if (!rcc_sim_running(core))
        return false;
    if (port->address % RCC_SIM_ATOM)
        return rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, port->reg, "0x%08" PRIx64 " is not a multiple of 16",
                            port->address);
    port->end = port->address + (port->width - 1) * port->pixel_stride + RCC_SIM_ATOM;
    widen_range(port, &port->surfaces);
    widen_range(port, &port->lines);
    uint8_t *first = rcc_sim_space_find(core->space, port->first, port->end, write);
    if (!first)
        return rcc_sim_halt(core, RCC_SIM_UNMAPPED, port->reg,
                            "no %smapping holds bytes %" PRId64 " to %" PRId64 " from 0x%08" PRIx64,
                            write ? "writable " : "", port->first - port->address,
                            port->end - port->address - 1, port->address);
    port->memory = first + (port->address - port->first);
    return true;
}

int64_t rcc_sim_port_bytes(const struct rcc_sim_port *port)
{
    return port->memory ? port->surfaces.count * port->lines.count * port->width * RCC_SIM_ATOM : 0;
}

static bool axes_equal(const struct rcc_sim_axis *a, const struct rcc_sim_axis *b)
{
    if (a->count != b->count)
        return false;
    if (a->period != b->period)
        return a->count == 1;
    return (a->outer == b->outer || a->count <= a->period) && (a->inner == b->inner || a->period == 1);
}

bool rcc_sim_ports_equal(const struct rcc_sim_port *a, const struct rcc_sim_port *b)
{
    return a->memory == b->memory && a->width == b->width && a->pixel_stride == b->pixel_stride &&
           axes_equal(&a->surfaces, &b->surfaces) && axes_equal(&a->lines, &b->lines);
}

uint8_t *rcc_sim_port_atom(const struct rcc_sim_port *port, int64_t surface, int64_t y, int64_t x)
{
    return port->memory +
           (axis_offset(&port->surfaces, surface) + axis_offset(&port->lines, y) + x * port->pixel_stride);
}

/* Sets the bit of each of the port's atoms in [first, end), or tells whether any is set. */
static bool visit_atoms(const struct rcc_sim_port *port, int64_t first, int64_t end, uint8_t *bits, bool mark)
{
    for (int64_t s = 0; s < port->surfaces.count; s++) {
        for (int64_t y = 0; y < port->lines.count; y++) {
            int64_t address = port->address + axis_offset(&port->surfaces, s) + axis_offset(&port->lines, y);
            for (int64_t x = 0; x < port->width; x++, address += port->pixel_stride) {
                if (address < first || address >= end)
                    continue;
                int64_t atom = (address - first) / RCC_SIM_ATOM;
                if (mark)
                    bits[atom / 8] |= 1U << atom % 8;
                else if (bits[atom / 8] >> atom % 8 & 1)
                    return true;
            }
        }
    }
    return false;
}

bool rcc_sim_ports_apart(struct rcc_sim_core *core, const struct rcc_sim_port *output,
                         const struct rcc_sim_port *input)
{
    int64_t first = rcc_max(output->first, input->first), end = rcc_min(output->end, input->end);
    if (!input->memory || first >= end)
        return true;
    /* Tiles of one tensor interleave without touching. */
    size_t size = (size_t)(end - first) / RCC_SIM_ATOM / 8 + 1;
    uint8_t *bits = rcc_sim_reserve(core, &core->written_atoms, size);
    if (!bits)
        return false;
    memset(bits, 0, size);
    visit_atoms(output, first, end, bits, true);
    return !visit_atoms(input, first, end, bits, false) ||
           rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, output->reg,
                        "the task overwrites what it reads through %s", rcc_reg_name(input->reg));
}

static inline void copy_atoms(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride,
                              int64_t count)
{
    if (count == 1) { /* as in every line of a matrix */
        memcpy(to, from, RCC_SIM_ATOM);
        return;
    }
    if (to_stride == RCC_SIM_ATOM && from_stride == RCC_SIM_ATOM) {
        memcpy(to, from, count * RCC_SIM_ATOM);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, RCC_SIM_ATOM);
}

/* Gathers `into`, or scatters `from`. */
static inline __attribute__((always_inline)) void copy_patch(const struct rcc_sim_port *port,
                                                             struct rcc_sim_patch patch, bool gather,
                                                             uint8_t *into, const uint8_t *from)
{
    int64_t offsets[RCC_SIM_MAX_PATCH_SURFACES];
    for (int s = 0; s < patch.surfaces; s++)
        offsets[s] = axis_offset(&port->surfaces, patch.first_surface + s);
    int64_t y = patch.first_pixel / port->width, x = patch.first_pixel % port->width;
    int64_t stride = port->pixel_stride, pitch = (int64_t)patch.surfaces * RCC_SIM_ATOM;
    for (int64_t done = 0, count; done < patch.pixels; done += count, y++, x = 0) {
        uint8_t *line = port->memory + (axis_offset(&port->lines, y) + x * stride);
        count = rcc_min(port->width - x, patch.pixels - done);
        for (int64_t s = 0, at = done * pitch; s < patch.surfaces; s++, at += RCC_SIM_ATOM) {
            if (gather)
                copy_atoms(into + at, pitch, line + offsets[s], stride, count);
            else
                copy_atoms(line + offsets[s], stride, from + at, pitch, count);
        }
    }
}

void rcc_sim_gather(const struct rcc_sim_port *port, struct rcc_sim_patch patch, uint8_t *atoms)
{
    copy_patch(port, patch, true, atoms, NULL);
}

void rcc_sim_scatter(const struct rcc_sim_port *port, struct rcc_sim_patch patch, const uint8_t *atoms)
{
    copy_patch(port, patch, false, NULL, atoms);
}
