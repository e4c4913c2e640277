#include "compiler/files/sample_folder.h"

#include <fts.h>
#include <string.h>

#include "ir/base/file.h"

static bool ends_in_any(const char *path, const char *const *endings)
{
    while (*endings && !rcc_path_ends_in(path, *endings))
        endings++;
    return *endings;
}

bool rcc_has_picture_ending(const char *path)
{
    return ends_in_any(path, (const char *[]){".png", ".jpg", ".jpeg", ".jpe", ".jfif", NULL});
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void close_walk(void *walk)
{
    if (*(FTS **)walk)
        fts_close(*(FTS **)walk);
    *(FTS **)walk = NULL;
}

static void note_entry(struct rcc_arena *arena, const FTSENT *entry, struct rcc_sample_folder *folder)
{
    static const char *const unsupported[] = {".bmp",  ".gif",  ".webp", ".tif",
                                              ".tiff", ".heic", ".avif", NULL};
    const char *path = rcc_format(arena, "%s", entry->fts_path);
    if (entry->fts_info == FTS_D) {
        RCC_PUSH(arena, &folder->folders, path);
    } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
        folder->unreadable = path;
        folder->failure = entry->fts_errno;
    } else if (rcc_path_ends_in(path, ".npy")) {
        RCC_PUSH(arena, &folder->tensors, path);
    } else if (rcc_has_picture_ending(path)) {
        RCC_PUSH(arena, &folder->pictures, path);
    } else if (ends_in_any(path, unsupported)) {
        RCC_PUSH(arena, &folder->unsupported, path);
    }
}

struct rcc_sample_folder rcc_list_sample_folder(struct rcc_arena *arena, const char *path)
{
    struct rcc_sample_folder folder = {0};
    FTS **walk = RCC_NEW(arena, FTS *);
    rcc_defer(arena, close_walk, walk);
    *walk = fts_open((char *[]){rcc_format(arena, "%s", path), NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    for (FTSENT *entry; *walk && (entry = fts_read(*walk));) {
        if (entry->fts_level > 0 && entry->fts_name[0] == '.')
            fts_set(*walk, entry, FTS_SKIP);
        else if (entry->fts_info != FTS_DP && entry->fts_info != FTS_DC &&
                 (folder.folders.count || entry->fts_info == FTS_D))
            note_entry(arena, entry, &folder);
    }
    close_walk(walk);
    return folder;
}
