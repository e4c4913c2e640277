/* Reads the option NAME[:mean=R,G,B][:std=R,G,B][:bgr]. */
#pragma once

#include "compiler/request.h"

/* Replaces an earlier one of the same name. Returns false after reporting. */
bool rcc_request_add_image(struct rcc_ctx *ctx, struct rcc_request *request, const char *text);

/* As strtod, with a full stop for the decimal point in whatever locale the library's caller has set. */
double rcc_plain_number(const char *text, char **out_end);
