/* Runs a bundle that has one input and one output, both as raw row-major bytes:
 *
 *     run_bundle net.rcb < input.bin > output.bin
 *
 * It needs no other file, so that it can be copied as the start of a program.
 */
#include <stdio.h>
#include <stdlib.h>

#include <regcc/runtime.h>
#include <regcc/simulator.h>

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "run_bundle: %s\n", message);
    exit(1);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: run_bundle BUNDLE.rcb < INPUT > OUTPUT\n", stderr);
        return 2;
    }

    regcc_error error;
    regcc_device *device;
    regcc_model *model;
    regcc_instance *instance;
    regcc_status status = regcc_device_open(NULL, &device, &error);
    if (status == REGCC_NO_DEVICE) {
        fputs("run_bundle: no NPU is available, so using the simulator\n", stderr);
        status = regcc_device_open_simulator(NULL, &device, &error);
    }
    if (status || regcc_model_load(device, argv[1], &model, &error) ||
        regcc_instance_create(model, NULL, &instance, &error))
        fail(error.message);

    const regcc_tensor_info *x = regcc_model_input(model, 0, 0), *y = regcc_model_output(model, 0, 0);
    if (!x || !y || regcc_model_input(model, 0, 1) || regcc_model_output(model, 0, 1))
        fail("the bundle must have one input and one output; 'regcc run' takes any");

    void *input;
    if (regcc_map_input(instance, x->name, x->dtype, x->bytes, &input, &error))
        fail(error.message);
    if (fread(input, 1, x->bytes, stdin) != x->bytes || getchar() != EOF)
        fail("standard input is not the size of the bundle's input");

    const void *output;
    if (regcc_run(instance, &error) ||
        regcc_map_output(instance, y->name, y->dtype, y->bytes, &output, &error))
        fail(error.message);
    if (fwrite(output, 1, y->bytes, stdout) != y->bytes || fflush(stdout))
        fail("cannot write the output");

    regcc_instance_destroy(instance);
    regcc_model_destroy(model);
    regcc_device_close(device);
    return 0;
}
