/* Moving the streams through half a layer, and to and from the state's file. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"

size_t tk_take_chunks(tk_calibration *c, tk_stream stream, size_t first)
{
    size_t count = tk_min(c->step, c->text.count - first);
    tk_pass_resize(c->passes[stream], count, c->text.length);
    return count * c->text.length;
}

static size_t bytes_for(const tk_calibration *c, size_t tokens)
{
    return tokens * c->networks[0]->model.width * sizeof(float);
}

static uint64_t offset_of(const tk_calibration *c, tk_stream stream, size_t copy, size_t first)
{
    return c->places.streams + (copy * TK_STREAMS + stream) * c->places.stream_size +
           bytes_for(c, first * c->text.length);
}

bool tk_load_stream(tk_calibration *c, tk_stream stream, size_t copy, size_t first,
                    tk_report *report)
{
    return tk_state_read(&c->state, offset_of(c, stream, copy, first), c->hidden[stream],
                         bytes_for(c, tk_take_chunks(c, stream, first)), report);
}

bool tk_save_stream(tk_calibration *c, tk_stream stream, size_t copy, size_t first,
                    tk_report *report)
{
    return tk_state_write(&c->state, offset_of(c, stream, copy, first), c->hidden[stream],
                          bytes_for(c, tk_take_chunks(c, stream, first)), report);
}

bool tk_run_half(tk_calibration *c, tk_stream stream, tk_station at, size_t first,
                 tk_report *report)
{
    tk_pass *pass = c->passes[stream];
    float *hidden = c->hidden[stream];
    return tk_load_stream(c, stream, at.from, first, report) &&
           (at.half == TK_HEAD
                ? tk_pass_end(pass, hidden, 0)
                : (at.half == TK_MIXER ? tk_pass_mixer : tk_pass_ffn)(pass, at.layer, hidden));
}
