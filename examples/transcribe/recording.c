#include "recording.h"

#include <math.h>
#include <samplerate.h>
#include <sndfile.h>
#include <string.h>

#include "fail.h"

enum { BLOCK_FRAMES = 4096, PAUSE_SAMPLES = RATE / 5, SEARCHED_SAMPLES = 10 * RATE };

struct recording {
    const char *path;
    SNDFILE *file;
    SF_INFO info;
    SRC_STATE *resampler; /* NULL if the rate is Whisper's */
    float *block;
    size_t held; /* in `ahead`. One more than a window shows that the sound goes on */
    float ahead[WINDOW_SAMPLES + 1];
};

/* Reads up to `count` frames into the block, as the means of their channels. */
static long read_mono(struct recording *r, long count)
{
    long frames = (long)sf_readf_float(r->file, r->block, count < BLOCK_FRAMES ? count : BLOCK_FRAMES);
    if (sf_error(r->file))
        fail(r->path, sf_strerror(r->file));
    for (long i = 0; i < frames; i++) {
        float sum = 0;
        for (int channel = 0; channel < r->info.channels; channel++)
            sum += r->block[i * r->info.channels + channel];
        if (!isfinite(sum))
            fail(r->path, "a sample is not a finite number");
        r->block[i] = sum / (float)r->info.channels;
    }
    return frames;
}

static long feed_resampler(void *recording, float **out_samples)
{
    struct recording *r = recording;
    *out_samples = r->block;
    return read_mono(r, BLOCK_FRAMES);
}

struct recording *recording_open(const char *path)
{
    struct recording *r = calloc(1, sizeof *r);
    if (!r)
        fail(path, "out of memory");
    r->path = path;
    r->file = sf_open(path, SFM_READ, &r->info);
    if (!r->file)
        fail(path, sf_strerror(NULL));
    r->block = calloc((size_t)r->info.channels * BLOCK_FRAMES, sizeof *r->block);
    if (!r->block)
        fail(path, "out of memory");
    int error = 0;
    if (r->info.samplerate != RATE)
        r->resampler = src_callback_new(feed_resampler, SRC_SINC_MEDIUM_QUALITY, 1, &error, r);
    if (error)
        fail(path, src_strerror(error));
    return r;
}

void recording_close(struct recording *recording)
{
    src_delete(recording->resampler);
    sf_close(recording->file);
    free(recording->block);
    free(recording);
}

static size_t read_some(struct recording *r, float *samples, long count)
{
    if (!r->resampler) {
        size_t frames = (size_t)read_mono(r, count);
        memcpy(samples, r->block, frames * sizeof *samples);
        return frames;
    }
    long frames = src_callback_read(r->resampler, (double)RATE / r->info.samplerate, count, samples);
    if (src_error(r->resampler))
        fail(r->path, src_strerror(src_error(r->resampler)));
    return (size_t)frames;
}

/* The middle of the quietest stretch, so that a cut is unlikely to fall inside a word. */
static size_t find_pause(const float *samples)
{
    size_t best = 0;
    double least = INFINITY;
    for (size_t at = WINDOW_SAMPLES - SEARCHED_SAMPLES; at + PAUSE_SAMPLES <= WINDOW_SAMPLES;
         at += PAUSE_SAMPLES / 4) {
        double energy = 0;
        for (size_t i = at; i < at + PAUSE_SAMPLES; i++)
            energy += (double)samples[i] * samples[i];
        if (energy <= least) {
            least = energy;
            best = at;
        }
    }
    return best + PAUSE_SAMPLES / 2;
}

size_t recording_read_window(struct recording *recording, float samples[WINDOW_SAMPLES])
{
    for (size_t got = 1; got && recording->held <= WINDOW_SAMPLES; recording->held += got)
        got = read_some(recording, recording->ahead + recording->held,
                        (long)(WINDOW_SAMPLES + 1 - recording->held));
    size_t count = recording->held > WINDOW_SAMPLES ? find_pause(recording->ahead) : recording->held;
    memcpy(samples, recording->ahead, count * sizeof *samples);
    memset(samples + count, 0, (WINDOW_SAMPLES - count) * sizeof *samples);
    recording->held -= count;
    memmove(recording->ahead, recording->ahead + count, recording->held * sizeof *samples);
    return count;
}
