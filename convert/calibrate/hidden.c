/* Moving the text's hidden states through the layers, a batch at a time.
 *
 * A layer's mixer reads the states that go into the layer, and writes those of the next layer. Its
 * FFN then updates those in place. So a layer never overwrites its own inputs, and can be done
 * again after an interruption. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"

#include <assert.h>

size_t tk_batch_tokens(const tk_calibration *c, size_t first)
{
    return tk_min(c->batch_chunks, c->text.count - first) * c->text.length;
}

static tk_pass *pass_for_batch(tk_calibration *c, tk_variant variant, size_t first)
{
    tk_pass_resize(c->passes[variant], tk_batch_tokens(c, first) / c->text.length, c->text.length);
    return c->passes[variant];
}

static size_t bytes_for(const tk_calibration *c, size_t tokens)
{
    return tokens * c->model->width * sizeof(float);
}

bool tk_load_hidden(tk_calibration *c, tk_variant variant, size_t layer, size_t first,
                    tk_report *report)
{
    uint64_t offset = tk_hidden_offset(c, variant, layer) + bytes_for(c, first * c->text.length);
    return tk_state_read(&c->state, offset, c->hidden[variant],
                         bytes_for(c, tk_batch_tokens(c, first)), report);
}

static bool save_hidden(tk_calibration *c, tk_variant variant, size_t layer, size_t first,
                        tk_report *report)
{
    uint64_t offset = tk_hidden_offset(c, variant, layer) + bytes_for(c, first * c->text.length);
    return tk_state_write(&c->state, offset, c->hidden[variant],
                          bytes_for(c, tk_batch_tokens(c, first)), report);
}

bool tk_embed_text(tk_calibration *c, tk_report *report)
{
    for (size_t first = 0; first < c->text.count; first += c->batch_chunks)
        for (tk_variant v = 0; v < TK_VARIANT_COUNT; v++)
            if (!tk_pass_embed(pass_for_batch(c, v, first), c->text.ids + first * c->text.length,
                               c->hidden[v]) ||
                !save_hidden(c, v, 0, first, report))
                return false;
    return true;
}

/* The layer whose slot has a sublayer's inputs. */
static size_t slot_before(size_t layer, tk_sublayer sublayer)
{
    return sublayer == TK_SUBLAYER_FFN ? layer + 1 : layer;
}

bool tk_run_sublayer(tk_calibration *c, tk_variant variant, size_t layer, tk_sublayer sublayer,
                     size_t first, tk_report *report)
{
    tk_pass *pass = pass_for_batch(c, variant, first);
    float *hidden = c->hidden[variant];
    if (!tk_load_hidden(c, variant, slot_before(layer, sublayer), first, report))
        return false;
    return sublayer == TK_SUBLAYER_MIXER ? tk_pass_mixer(pass, layer, hidden)
           : sublayer == TK_SUBLAYER_FFN ? tk_pass_ffn(pass, layer, hidden)
                                         : tk_pass_end(pass, hidden, 0);
}

static uint64_t input_offset(const tk_calibration *c, size_t first, size_t width)
{
    return c->offsets.inputs + first * c->text.length * width * sizeof(float);
}

bool tk_keep_inputs(tk_calibration *c, const tk_input *input, size_t first, tk_report *report)
{
    const tk_batch *x = &input->plain;
    c->kept_role = input->role;
    return tk_state_write(&c->state, input_offset(c, first, x->width), x->values,
                          x->columns * x->width * sizeof(float), report);
}

static bool end_sublayer(tk_calibration *c, size_t layer, tk_sublayer sublayer, size_t first,
                         tk_report *report)
{
    size_t width = c->by_role[layer][c->kept_role]->result.dims[0];
    size_t size = tk_batch_tokens(c, first) * width * sizeof(float);
    float *inputs = tk_buffer_scratch(&c->scratch[0], size, report);
    return inputs &&
           tk_state_read(&c->state, input_offset(c, first, width), inputs, size, report) &&
           tk_load_hidden(c, TK_QUANTIZED, slot_before(layer, sublayer), first, report) &&
           tk_pass_end_sublayer(pass_for_batch(c, TK_QUANTIZED, first), layer, c->kept_role, inputs,
                                c->hidden[TK_QUANTIZED]);
}

bool tk_advance_hidden(tk_calibration *c, tk_variant variant, size_t layer, tk_sublayer sublayer,
                       tk_report *report)
{
    assert(sublayer != TK_SUBLAYER_HEAD &&
           (variant == TK_QUANTIZED || c->kept_role == TK_ROLE_NONE));
    bool ok = true;
    for (size_t first = 0; ok && first < c->text.count; first += c->batch_chunks)
        ok = (c->kept_role != TK_ROLE_NONE
                  ? end_sublayer(c, layer, sublayer, first, report)
                  : tk_run_sublayer(c, variant, layer, sublayer, first, report)) &&
             save_hidden(c, variant, layer + 1, first, report);
    c->kept_role = TK_ROLE_NONE;
    return ok;
}
