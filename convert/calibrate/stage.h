/* The matrices of a layer that take one input, and the streams that bring it. */
#ifndef TK_CONVERT_CALIBRATE_STAGE_H
#define TK_CONVERT_CALIBRATE_STAGE_H

#include "convert/calibrate/calibration.h"

typedef enum tk_half { TK_MIXER, TK_FEED_FORWARD, TK_HEAD } tk_half;

/* Where in the network the streams stand, and where they go next. */
typedef struct tk_station {
    size_t layer;
    tk_half half;
    size_t from, to; /* which copy of the streams */
} tk_station;

/* Some chunks from `first`, as many as the hidden states hold, between them and the state's file.
 */
bool tk_load_stream(tk_calibration *c, tk_stream stream, size_t copy, size_t first,
                    tk_report *report);
bool tk_save_stream(tk_calibration *c, tk_stream stream, size_t copy, size_t first,
                    tk_report *report);

/* How many tokens those chunks have. It also gives the stream's pass that size. */
size_t tk_take_chunks(tk_calibration *c, tk_stream stream, size_t first);

/* Loads them, and runs the half. It fails, with no finding, also if the observer ends it. */
bool tk_run_half(tk_calibration *c, tk_stream stream, tk_station at, size_t first,
                 tk_report *report);

/* Calibrates those of the roles that are pending. The list ends with TK_ROLE_NONE. With
 * TK_AIM_STREAM, the original stream must have gone on. */
bool tk_calibrate_stage(tk_calibration *c, tk_station at, const tk_role *roles, tk_aim aim,
                        tk_report *report);

/* The floats of sums that it keeps at once, for a matrix. */
uint64_t tk_stage_floats(const tk_tensor *matrix, tk_aim aim);

#endif
