/* Values go to the .npz as they come, and its frame goes last. */
#include "infer/trace/tracer.h"

static bool add_array(tk_trace_writer *w, tk_array array, const void *items, tk_report *report)
{
    array.position = w->size + tk_npz_header_size(&array);
    array.crc = tk_npz_crc_of_slice(&array, 0, items, array.size);
    w->size = array.position + array.size;
    return tk_buffer_append(&w->arrays, &array, sizeof array, report) &&
           tk_output_write(w->output, array.position, items, array.size, report);
}

bool tk_trace_save(tk_trace_writer *writer, const char *name, const tk_batch *value,
                   tk_report *report)
{
    const tk_array array = {name,
                            TK_F32,
                            2,
                            {value->columns, value->width},
                            value->columns * value->width * sizeof(float)};
    return add_array(writer, array, value->values, report);
}

bool tk_trace_finish(tk_trace_writer *writer, tk_chunks prompt, tk_report *report)
{
    const tk_array ids = {
        TK_TRACE_TOKENS, TK_I32, 1, {prompt.length}, prompt.length * sizeof *prompt.ids};
    if (!add_array(writer, ids, prompt.ids, report))
        return false;
    tk_archive archive = {NULL, writer->arrays.data, writer->arrays.size / sizeof(tk_array)};
    return tk_frame_npz(&archive, NULL, writer->output, report) &&
           tk_output_finish(writer->output, archive.size, report);
}
