#include "compiler/findings.h"

#include <float.h>
#include <math.h>

/* A bundle holds no infinity or NaN, and neither does JSON. */
static float storable(double figure)
{
    return (float)fmax(fmin(figure, FLT_MAX), -FLT_MAX);
}

void rcc_note_layer_error(struct rcc_arena *arena, struct rcc_bundle *bundle, const char *name,
                          struct rcc_error_note note)
{
    note.name = rcc_bundle_add_name(arena, bundle, name);
    note.error = storable(note.error);
    note.cost = fmaxf(storable(note.cost), 0);
    RCC_PUSH(arena, &bundle->error_notes, note);
}

static void note_layers(struct rcc_arena *arena, struct rcc_bundle *bundle,
                        const struct rcc_layer_damage *layers, size_t count, enum rcc_error_basis basis)
{
    for (size_t i = 0; i < count; i++)
        rcc_note_layer_error(arena, bundle, layers[i].name,
                             (struct rcc_error_note){.basis = basis,
                                                     .is_int8 = layers[i].is_int8,
                                                     .error = (float)layers[i].error,
                                                     .cost = (float)layers[i].cost});
}

void rcc_note_quantization(struct rcc_arena *arena, struct rcc_bundle *bundle,
                           const struct rcc_quantization *quantization)
{
    const struct rcc_calibration *calibration = quantization->calibration;
    if (!calibration) {
        note_layers(arena, bundle, quantization->estimates.items, quantization->estimates.count,
                    RCC_ERROR_ESTIMATED);
        return;
    }
    note_layers(arena, bundle, calibration->layers.items, calibration->layers.count, RCC_ERROR_ON_SAMPLES);
    for (size_t entry = 0; entry < bundle->entries.count; entry++) {
        for (size_t i = 0; i < calibration->inputs.count; i++) {
            const struct rcc_input_range *range = &calibration->inputs.items[i];
            RCC_PUSH(arena, &bundle->input_ranges,
                     (struct rcc_range_record){
                         bundle->entries.items[entry].inputs.first + (uint32_t)range->input,
                         storable(range->low), storable(range->high), storable(range->least_peak)});
        }
    }
}
