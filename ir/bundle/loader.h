/* Opens a bundle from its file, in such a way that no later change to the file can matter. */
#pragma once

#include "ir/bundle/reader.h"

/* As rcc_bundle_open. The bytes become an image of the file in private memory, where the data sections are
 * holes that cost nothing. Call rcc_bundle_unload even after a failure. */
bool rcc_bundle_load(const char *path, struct rcc_bundle_file *out_file, struct rcc_bundle_fault *fault);

/* Has rcc_bundle_copy_data keep the parts of the data that host steps read, for rcc_bundle_data. */
bool rcc_bundle_keep_host_data(struct rcc_bundle_file *file, struct rcc_bundle_fault *fault);

/* Lets go of the file once its data has been copied or checked. */
void rcc_bundle_end_reading(struct rcc_bundle_file *file);

/* Does nothing to a zeroed struct, or to a bundle over the caller's bytes. */
void rcc_bundle_unload(struct rcc_bundle_file *file);
