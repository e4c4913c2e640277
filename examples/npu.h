/* Loads a bundle onto the NPU, or onto the simulator where there is none. */
#pragma once

#include <stdio.h>

#include <regcc/runtime.h>
#include <regcc/simulator.h>

struct npu {
    regcc_device *device;
    regcc_model *model;
    regcc_instance *instance;
};

/* Call npu_unload even after a failure. */
static inline regcc_status npu_load(struct npu *npu, const char *bundle, regcc_error *error)
{
    *npu = (struct npu){0};
    regcc_status status = regcc_device_open(NULL, &npu->device, error);
    /* Any other status means an NPU that is there but cannot be used, which the user should hear of. */
    if (status == REGCC_NO_DEVICE) {
        static bool was_said;
        if (!was_said)
            fputs("No NPU is available, so using the simulator\n", stderr);
        was_said = true;
        status = regcc_device_open_simulator(NULL, &npu->device, error);
    }
    if (!status)
        status = regcc_model_load(npu->device, bundle, &npu->model, error);
    return status ? status : regcc_instance_create(npu->model, NULL, &npu->instance, error);
}

static inline void npu_unload(struct npu *npu)
{
    regcc_instance_destroy(npu->instance);
    regcc_model_destroy(npu->model);
    regcc_device_close(npu->device);
}
