/* Reads a sound file of any rate and form as Whisper hears it. A failure ends the program. */
#pragma once

#include <stddef.h>

enum { RATE = 16000, WINDOW_SAMPLES = 30 * RATE };

struct recording;

struct recording *recording_open(const char *path);
void recording_close(struct recording *recording);

/* Fills `samples` with the next 30 seconds or less, in mono, and then with silence. A longer recording is cut
 * at the quietest moment near the end of each window. Returns how many are sound: 0 once all is read. */
size_t recording_read_window(struct recording *recording, float samples[WINDOW_SAMPLES]);
