/* The files of a release, between ladder.c, which makes them, and card.c, which describes them. */
#ifndef CLI_GGUF_QUANTIZE_RELEASE_H
#define CLI_GGUF_QUANTIZE_RELEASE_H

#include "cli/gguf-quantize/options.h"

enum { CLI_MOST_RUNGS = TK_MAX_MODELS - 1 };

typedef struct cli_rung {
    tk_label tag; /* ends its name: "Q4_K_M", "3.5bpw", "900MB" */
    cli_conversion conversion;
    const char *path; /* of its file or its first shard, once that is written */
    uint64_t size;    /* in its rehearsal */
    json_t *json;
    const tk_model *model;
} cli_rung;

typedef struct cli_release {
    const char *folder;
    tk_label name; /* starts the files' names; like the tags, it needs no escaping anywhere */
    cli_rung rungs[CLI_MOST_RUNGS];
    tk_scores scores[CLI_MOST_RUNGS];
    size_t count;
    tk_label text; /* what the scores are on */
} cli_release;

/* Fails if the card, the plot or the sums would replace another's files. */
bool cli_check_card(cli_app *app, const cli_release *release);

/* Writes those for rungs that are open and scored, and prints the table. */
bool cli_write_card(cli_app *app, const cli_release *release);

#endif
