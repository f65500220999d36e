/* --tensors, --stats and --values. */
#include "cli/gguf-inspect/views.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>
#include <math.h>

enum { DEFAULT_VALUES = 256, VALUES_ON_A_LINE = 8, MOST_VALUES = 1 << 20 };

void cli_show_tensors(cli_app *app, const tk_model *model)
{
    const tk_header *header = model->header;
    tk_rotation *rotation = tk_rotation_read(header, tk_report_quiet(app->report));
    bool sharded = model->shard_count > 1;
    cli_table table = {
        {"tensor", "type", "shape", ">bytes", ">offset", "basis", sharded ? ">shard" : NULL}};
    json_t *entries = cli_put_array(app->json, "tensors");
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        const char *basis = !rotation                              ? "unknown"
                            : tk_rotation_lists(rotation, t->name) ? "folded"
                                                                   : "plain";
        json_t *entry = cli_append_tensor(entries, t);
        cli_put_uint(entry, "type_id", t->id);
        cli_put_uint(entry, "bytes", t->size);
        cli_put_uint(entry, "offset", t->offset);
        cli_put_uint(entry, "position", t->position);
        cli_put_uint(entry, "shard", t->shard + 1);
        cli_put_text(entry, "basis", basis);
        cli_cell(app, &table, "%s", t->name);
        cli_cell(app, &table, "%s", tk_tensor_type_label(t).text);
        cli_cell(app, &table, "%s", tk_shape_label(t).text);
        cli_cell(app, &table, "%" PRIu64, t->size);
        cli_cell(app, &table, "%" PRIu64, t->offset);
        cli_cell(app, &table, "%s", basis);
        if (sharded)
            cli_cell(app, &table, "%" PRIu32, t->shard + 1);
    }
    cli_print_table(app, &table);
    tk_rotation_free(rotation);
}

/* A cell and a JSON member, where the figure exists. */
static void add_figure(cli_app *app, cli_table *table, json_t *entry, const char *key, bool exists,
                       double figure)
{
    cli_cell(app, table, "%s", exists ? tk_label_format("%.4g", figure).text : "");
    if (exists)
        cli_put_real(entry, key, figure);
}

static void add_stats(cli_app *app, cli_table *table, json_t *entry, const tk_tensor *tensor,
                      const tk_stats *stats)
{
    static const char *const names[] = {"-1", "0", "+1", "+2"};
    bool has_levels = tk_type_is_low_bit(tensor->type) && tensor->count > 0;
    json_t *shares = has_levels ? cli_put_object(entry, "levels") : NULL;
    cli_cell(app, table, "%s", tensor->name);
    cli_cell(app, table, "%s", tk_tensor_type_label(tensor).text);
    for (size_t i = 0; i < TK_COUNT(names); i++) {
        double share = has_levels ? (double)stats->levels[i] / (double)tensor->count : 0;
        tk_label text = share > 0 && share < 0.0005 ? (tk_label){"<0.1%"}
                                                    : tk_label_format("%.1f%%", 100 * share);
        cli_cell(app, table, "%s", has_levels ? text.text : "");
        cli_put_real(shares, names[i], share);
    }
    add_figure(app, table, entry, "scale_min", stats->has_scales, stats->scale_min);
    add_figure(app, table, entry, "scale_max", stats->has_scales, stats->scale_max);
    add_figure(app, table, entry, "rms", stats->has_values,
               sqrt(stats->squares / (double)tk_max(tensor->count, 1)));
    add_figure(app, table, entry, "largest", stats->has_values, stats->largest);
    cli_cell(app, table, "%s",
             stats->was_read ? tk_label_format("%" PRIu64, stats->non_finite).text : "not read");
    if (stats->was_read)
        cli_put_uint(entry, "non_finite", stats->non_finite);
}

void cli_show_stats(cli_app *app, const tk_model *model, const tk_stats *survey)
{
    const tk_header *header = model->header;
    cli_table table = {{"tensor", "type", ">-1", ">0", ">+1", ">+2", ">scale min", ">scale max",
                        ">rms", ">largest", ">non-finite"}};
    json_t *entries = cli_put_array(app->json, "stats");
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        add_stats(app, &table, cli_append_tensor(entries, tensor), tensor, &survey[i]);
    }
    cli_print_table(app, &table);
}

static void print_values(cli_app *app, const tk_tensor *tensor, uint64_t first, const float *values,
                         size_t count)
{
    uint64_t width = tk_max(tensor->dims[0], 1);
    cli_put_text(app->json, "tensor", tensor->name);
    cli_put_uint(app->json, "first", first);
    json_t *array = cli_put_array(app->json, "values");
    for (size_t i = 0; array && i < count; i++)
        json_array_append_new(array, cli_json_real(values[i]));

    cli_print(app, "%s   %s, %s: %zu of %" PRIu64 " weights as stored, by [row, column]",
              tensor->name, tk_tensor_type_label(tensor).text, tk_shape_label(tensor).text, count,
              tensor->count);
    for (size_t at = 0; at < count;) {
        uint64_t row = (first + at) / width, column = (first + at) % width;
        size_t end = at + tk_min(tk_min(VALUES_ON_A_LINE, width - column), count - at);
        tk_label line = tk_label_format(
            "%-12s", tk_label_format("[%" PRIu64 ", %" PRIu64 "]", row, column).text);
        for (; at < end; at++)
            line = tk_label_format("%s %12.6g", line.text, values[at] + 0.0);
        cli_print(app, "%s", line.text);
    }
}

bool cli_show_values(cli_app *app, const tk_model *model)
{
    const tk_tensor *tensor =
        tk_require_tensor(model->header, cli_value(app, FLAG_VALUES), app->report);
    uint64_t row = 0, count = DEFAULT_VALUES;
    if (!tensor || !cli_uint(app, FLAG_ROW, 0, tk_max(tk_tensor_rows(tensor), 1) - 1, &row) ||
        !cli_uint(app, FLAG_COUNT, 1, MOST_VALUES, &count))
        return false;
    uint64_t first = row * tensor->dims[0];
    count = tk_min(count, tensor->count - first);
    size_t whole = tk_round_up(count, tk_type_about(tensor->type)->group);

    float *values = tk_arena_alloc(&app->arena, whole, sizeof *values, app->report);
    tk_reader *reader = values ? tk_reader_new(app->report) : NULL;
    bool ok = reader && tk_read_floats(reader, tensor, first, whole, values, app->report);
    if (ok)
        print_values(app, tensor, first, values, count);
    tk_reader_free(reader);
    return ok;
}
