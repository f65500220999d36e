/* A file of parts that can each be trusted or not, after a crash at any moment.
 *
 * The file has its full size from the start, and each part has a fixed place and a commit record.
 * When a part is finished, its record gets a checksum:
 *
 *     XXH3 of (the job's digest, the part's offset, the rest of the record, the part's bytes)
 *
 * A later run uses a part only if that still matches. Any other part is made again, whether it was
 * never finished, reached the disk only in part, or has been damaged since. So the order in which
 * writes reach the disk does not matter, and no journal is needed.
 *
 * The job's digest covers ternkit's version and the inputs' times, so a file serves only on the
 * machine that wrote it. Numbers are therefore stored as they lie in memory. */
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
    return tk_system_ok(report, error, verb, state->path);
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

static bool check_disk_space(const tk_state *state, uint64_t size, tk_report *report)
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

static bool lock_file(tk_state *state, tk_report *report)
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
    const tk_state_header header = {MAGIC, state->job};
    return check(state, tk_handle_resize(state->file, 0), "write", report) &&
           check_disk_space(state, size + more, report) &&
           tk_state_write(state, 0, &header, sizeof header, report) &&
           check(state, tk_handle_reserve(state->file, size), "write", report) &&
           check(state, tk_handle_resize(state->file, size), "write", report);
}

bool tk_state_open(tk_state *state, const char *path, uint64_t job, uint64_t size, uint64_t more,
                   tk_report *report)
{
    tk_status status = {0};
    tk_state_header found = {0};
    state->provider.read = read_tensor;
    state->path = path;
    state->job = job;
    bool ok = lock_file(state, report) &&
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
        return check_disk_space(state, more, report);
    if (status.size > 0)
        tk_note(report, "calibrate.restarted", tk_nowhere(),
                "%s was damaged, or of another model, text or choice of options, so the "
                "calibration started afresh.",
                path);
    return start_afresh(state, size, more, report);
}

static bool checksum_of(const tk_state *state, tk_state_part part, tk_commit record,
                        uint64_t *checksum, tk_report *report)
{
    enum { STEP = 1 << 18 };
    uint8_t *bytes = tk_alloc(STEP, 1, report);
    bool ok = bytes != NULL;
    record.checksum = part.offset;
    *checksum = XXH3_64bits_withSeed(&record, sizeof record, state->job);
    for (uint64_t at = 0; ok && at < part.size; at += STEP) {
        size_t size = tk_min(STEP, part.size - at);
        ok = tk_state_read(state, part.offset + at, bytes, size, report);
        *checksum = XXH3_64bits_withSeed(bytes, size, *checksum);
    }
    *checksum += *checksum == 0; /* 0 means uncommitted */
    free(bytes);
    return ok;
}

bool tk_state_commit(const tk_state *state, tk_state_part part, tk_commit record, tk_report *report)
{
    return checksum_of(state, part, record, &record.checksum, report) &&
           tk_state_write(state, part.record, &record, sizeof record, report);
}

bool tk_state_verify(const tk_state *state, tk_state_part part, tk_commit *record, bool *is_valid,
                     tk_report *report)
{
    uint64_t checksum = 0;
    bool ok = tk_state_read(state, part.record, record, sizeof *record, report) &&
              (record->checksum == 0 || checksum_of(state, part, *record, &checksum, report));
    *is_valid = ok && checksum != 0 && checksum == record->checksum;
    return ok;
}

bool tk_refuse_changed_state(const tk_state *state, tk_report *report)
{
    return TK_FAIL(report, "system.io", tk_nowhere(),
                   "%s was changed during the run, by another program or a failing disk. Run the "
                   "command again, to redo what is damaged.",
                   state->path);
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
