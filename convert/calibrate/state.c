#include "convert/calibrate/state.h"

#include "ternkit/core/output.h"

#include <errno.h>
#include <string.h>

#define MAGIC "ternkit calibration\n"

static bool check(const tk_state *state, int error, const char *verb, tk_report *report)
{
    if (error)
        tk_system_error(report, error, verb, state->path);
    return !error;
}

bool tk_state_read(const tk_state *state, uint64_t offset, void *bytes, size_t size,
                   tk_report *report)
{
    size_t got;
    int error = tk_handle_read_at(state->file, offset, bytes, size, &got);
    return check(state, error || got == size ? error : EIO, "read", report);
}

bool tk_state_write(const tk_state *state, uint64_t offset, const void *bytes, size_t size,
                    tk_report *report)
{
    return check(state, tk_handle_write_at(state->file, offset, bytes, size), "write", report);
}

static bool read_tensor(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                        tk_report *report)
{
    return tk_state_read((const tk_state *)tensor->provider, tensor->position + start, bytes, size,
                         report);
}

static bool start_afresh(tk_state *state, uint64_t job, uint64_t size, tk_report *report)
{
    state->record = (tk_state_record){MAGIC, job};
    return check(state, tk_handle_resize(state->file, 0), "write", report) &&
           tk_output_check(state->path, size, &(tk_output_options){.replace = true}, report) &&
           tk_state_write(state, 0, &state->record, sizeof state->record, report) &&
           check(state, tk_handle_reserve(state->file, size), "write", report) &&
           check(state, tk_handle_resize(state->file, size), "write", report);
}

bool tk_state_open(tk_state *state, const char *path, uint64_t job, uint64_t size,
                   tk_report *report)
{
    tk_status status = {0};
    tk_state_record found = {0};
    state->provider.read = read_tensor;
    state->path = path;
    bool ok = check(state, tk_lock_file_take(path, true, &state->file), "create", report) &&
              check(state, tk_handle_status(state->file, &status), "read", report) &&
              (status.size < sizeof found || tk_state_read(state, 0, &found, sizeof found, report));
    if (ok && (status.kind != TK_NODE_FILE ||
               (status.size > 0 && memcmp(found.magic, MAGIC, sizeof MAGIC) != 0)))
        ok = TK_FAIL(
            report, "usage.output_exists", tk_nowhere(),
            "Calibration keeps its progress in %s, but that is some other file. Move it, or "
            "choose another output.",
            path);
    if (!ok) {
        tk_state_close(state, true);
        return false;
    }
    state->record = found;
    if (found.job == job && status.size == size)
        return true;
    if (found.done > 0)
        tk_note(report, "calibrate.restarted", tk_nowhere(),
                "%s was of another model, text or choice of options, so the calibration started "
                "afresh.",
                path);
    return start_afresh(state, job, size, report);
}

bool tk_state_commit(tk_state *state, tk_report *report)
{
    tk_state_record next = state->record;
    next.done++;
    /* The second sync keeps the next step from overwriting what the older record relies on. */
    if (!check(state, state->no_sync ? 0 : tk_handle_sync(state->file), "write", report) ||
        !tk_state_write(state, 0, &next, sizeof next, report))
        return false;
    state->record = next;
    return check(state, state->no_sync ? 0 : tk_handle_sync(state->file), "write", report);
}

void tk_state_close(tk_state *state, bool keeps)
{
    if (state->path && keeps)
        tk_handle_close(state->file);
    else if (state->path)
        tk_lock_file_release(state->path, state->file);
    state->path = NULL;
}
