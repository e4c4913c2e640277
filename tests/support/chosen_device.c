#include "tests/support/chosen_device.h"

#include <stdio.h>
#include <string.h>

#include "tests/support/support.h"

regcc_device *test_open_chosen_device(int argc, char **argv)
{
    regcc_simulator_options options = {.size = sizeof options, .threads = 1};
    regcc_device *device = NULL;
    regcc_error error = {"the only argument is 'driver'"};
    if (argc == 1)
        regcc_device_open_simulator(&options, &device, &error);
    else if (argc == 2 && !strcmp(argv[1], "driver"))
        regcc_device_open(NULL, &device, &error);
    if (!device)
        fprintf(stderr, "%s\n", error.message);
    return device;
}

struct test_build test_build_small_network(struct rcc_ctx *ctx)
{
    struct test_build build = test_build_text(ctx,
                                              "input x: f16[4, 128]\n"
                                              "weight up: f16[128, 384] = random(1, 0.2)\n"
                                              "weight down: f16[384, 32] = random(2, 0.2)\n"
                                              "output y = softmax(relu(x @ up), axis=-1) @ down\n",
                                              RCC_DEFAULT_OPTIONS);
    const struct rcc_bundle *bundle = build.compilation.bundle;
    unsigned cores = 0;
    for (size_t i = 0; i < bundle->jobs.count; i++)
        cores |= 1U << bundle->jobs.items[i].core;
    assert_int_equal(cores, (1U << RCC_CORES) - 1);
    assert_true(bundle->steps.count > 0);
    return build;
}
