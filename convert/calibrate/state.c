#include "convert/calibrate/state.h"

#include "core/bytes.h"
#include "core/text/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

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

static bool check_room(const tk_state *state, uint64_t size, tk_report *report)
{
    tk_arena arena = {0};
    uint64_t free_bytes = 0;
    const char *folder = tk_path_folder(&arena, state->path, report);
    bool ok = folder && check(state, tk_folder_room(folder, &free_bytes), "write", report);
    tk_arena_free(&arena);
    return ok && (size <= free_bytes ||
                  TK_FAIL(report, "system.disk_full", tk_nowhere(),
                          "The output and %s need %s more, and the disk has %s free. Free some "
                          "space, write to another disk, or calibrate on fewer chunks.",
                          state->path, tk_size_label(size).text, tk_size_label(free_bytes).text));
}

static bool take_file(tk_state *state, tk_report *report)
{
    int error = tk_lock_file_take(state->path, false, &state->file);
    return error != EBUSY
               ? check(state, error, "create", report)
               : TK_FAIL(report, "system.busy", tk_nowhere(),
                         "Another run is calibrating for this output, and holds %s. Wait for it, "
                         "stop it, or choose another output.",
                         state->path);
}

static bool start_afresh(tk_state *state, uint64_t size, uint64_t more, tk_report *report)
{
    const tk_state_record record = {MAGIC, state->job};
    return check(state, tk_handle_resize(state->file, 0), "write", report) &&
           check_room(state, size + more, report) &&
           tk_state_write(state, 0, &record, sizeof record, report) &&
           check(state, tk_handle_reserve(state->file, size), "write", report) &&
           check(state, tk_handle_resize(state->file, size), "write", report);
}

bool tk_state_open(tk_state *state, const char *path, uint64_t job, uint64_t size, uint64_t more,
                   tk_report *report)
{
    tk_status status = {0};
    tk_state_record found = {0};
    state->provider.read = read_tensor;
    state->path = path;
    state->job = job;
    bool ok = take_file(state, report) &&
              check(state, tk_handle_status(state->file, &status), "read", report) &&
              (status.size < sizeof found || tk_state_read(state, 0, &found, sizeof found, report));
    if (ok && (status.kind != TK_NODE_FILE || (status.size > 0 && found.job != job &&
                                               memcmp(found.magic, MAGIC, sizeof MAGIC) != 0)))
        ok = TK_FAIL(
            report, "usage.output_exists", tk_nowhere(),
            "Calibration keeps its progress in %s, but that is some other file. Move it, or "
            "choose another output.",
            path);
    if (!ok) {
        tk_state_close(state, true);
        return false;
    }
    state->is_resumed = found.job == job && status.size == size;
    if (state->is_resumed)
        return check_room(state, more, report);
    if (status.size > 0)
        tk_note(report, "calibrate.restarted", tk_nowhere(),
                "%s was damaged, or of another model, text or choice of options, so the "
                "calibration started afresh.",
                path);
    return start_afresh(state, size, more, report);
}

static bool digest_part(const tk_state *state, tk_state_part part, tk_seal seal, uint64_t *digest,
                        tk_report *report)
{
    enum { STEP = 1 << 18 };
    uint8_t *bytes = tk_alloc(STEP, 1, report);
    bool ok = bytes != NULL;
    seal.digest = part.offset;
    *digest = XXH3_64bits_withSeed(&seal, sizeof seal, state->job);
    for (uint64_t at = 0; ok && at < part.size; at += STEP) {
        size_t size = tk_min(STEP, part.size - at);
        ok = tk_state_read(state, part.offset + at, bytes, size, report);
        *digest = XXH3_64bits_withSeed(bytes, size, *digest);
    }
    *digest += *digest == 0;
    free(bytes);
    return ok;
}

bool tk_state_seal(const tk_state *state, tk_state_part part, tk_seal seal, tk_report *report)
{
    return digest_part(state, part, seal, &seal.digest, report) &&
           tk_state_write(state, part.seal, &seal, sizeof seal, report);
}

bool tk_state_read_seal(const tk_state *state, uint64_t offset, tk_seal *seal, tk_report *report)
{
    return tk_state_read(state, offset, seal, sizeof *seal, report);
}

bool tk_state_test(const tk_state *state, tk_state_part part, tk_seal seal, bool *holds,
                   tk_report *report)
{
    uint64_t digest = 0;
    bool ok = seal.digest == 0 || digest_part(state, part, seal, &digest, report);
    *holds = digest != 0 && digest == seal.digest;
    return ok;
}

bool tk_state_sync(const tk_state *state, tk_report *report)
{
    return check(state, state->no_sync ? 0 : tk_handle_sync(state->file), "write", report);
}

void tk_state_close(tk_state *state, bool keeps)
{
    if (state->path && keeps)
        tk_handle_close(state->file);
    else if (state->path)
        tk_unlock_file(state->path, state->file);
    state->path = NULL;
}
