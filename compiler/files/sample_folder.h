/* Finds the samples in a folder. */
#pragma once

#include "ir/base/diag.h"

struct rcc_sample_folder {
    RCC_VEC(const char *) tensors, pictures; /* .npy; PNG and JPEG */
    RCC_VEC(const char *) unsupported;       /* pictures of other formats */
    RCC_VEC(const char *) folders;           /* itself, and those in it */
    const char *unreadable;                  /* a folder that could not be listed, or NULL */
    int failure;                             /* its errno */
};

bool rcc_has_picture_ending(const char *path);

/* Goes by the endings of names, in the order of their bytes. It enters subfolders, follows links and leaves
 * out what is hidden. There are no `folders` if `path` is not one. */
struct rcc_sample_folder rcc_list_sample_folder(struct rcc_arena *arena, const char *path);
