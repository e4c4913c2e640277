#include "ir/bundle/fault.h"

#include <errno.h>
#include <string.h>

static const struct {
    const char *opening, *way_out;
} wordings[] = {
    [RCC_BUNDLE_NOT_A_BUNDLE] = {"not a regcc bundle", "make one with 'regcc compile'"},
    [RCC_BUNDLE_TOO_NEW] = {"the bundle is from a later regcc",
                            "update regcc and its runtime, or compile the graph again with this version"},
    [RCC_BUNDLE_CUT_SHORT] = {"the bundle is cut short", "copy or compile it again"},
    [RCC_BUNDLE_DAMAGED] = {"the bundle is damaged", "copy or compile it again"},
    [RCC_BUNDLE_MALFORMED] = {"the bundle is malformed",
                              "report this to the maker of the tool that wrote it"},
    [RCC_BUNDLE_UNREADABLE] = {"cannot read it", "check the path and its permissions"},
    [RCC_BUNDLE_NO_MEMORY] = {"cannot load it", "free some memory"},
};

bool rcc_bundle_refuse(struct rcc_bundle_fault *fault, enum rcc_bundle_fault_kind kind, const char *format,
                       ...)
{
    char detail[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    fault->kind = kind;
    snprintf(fault->message, sizeof fault->message, "%s: %s; %s", wordings[kind].opening, detail,
             wordings[kind].way_out);
    return false;
}

bool rcc_bundle_refuse_errno(struct rcc_bundle_fault *fault, int number)
{
    return rcc_bundle_refuse(fault, number == ENOMEM ? RCC_BUNDLE_NO_MEMORY : RCC_BUNDLE_UNREADABLE, "%s",
                             strerror(number));
}
