/* Building the --json object. Every function takes NULL for an object or an array, and then does
 * nothing, so a tool need not ask whether JSON is wanted. A failed allocation shows on exit. */
#ifndef CLI_OUTPUT_JSON_H
#define CLI_OUTPUT_JSON_H

#include "cli/app/app.h"

/* Invalid UTF-8 becomes U+FFFD. */
json_t *cli_json_bytes(const char *text, size_t size);

/* Here and below, numbers that JSON cannot hold become strings: "nan", "inf", and integers from
 * 2^63. */
json_t *cli_json_real(double number);

/* A metadata value, with at most `most_items` of each array. */
json_t *cli_json_value(const tk_value *value, size_t most_items);

/* Setters of a member. cli_put takes ownership of `value`; a NULL `text` sets nothing. */
void cli_put(json_t *object, const char *key, json_t *value);
void cli_put_text(json_t *object, const char *key, const char *text);
void cli_put_uint(json_t *object, const char *key, uint64_t number);
void cli_put_real(json_t *object, const char *key, double number);
void cli_put_bool(json_t *object, const char *key, bool flag);
void cli_put_ids(json_t *object, const char *key, const uint32_t *ids, size_t count);
void cli_put_dims(json_t *object, const char *key, const uint64_t *dims, size_t rank);

/* Each adds an empty container, and returns it for filling. */
json_t *cli_put_object(json_t *object, const char *key);
json_t *cli_put_array(json_t *object, const char *key);
json_t *cli_append_object(json_t *array);

/* Appends {name, type, dims}, and returns it. */
json_t *cli_append_tensor(json_t *array, const tk_tensor *tensor);

/* Puts the findings so far into app->json. */
void cli_put_findings(cli_app *app);

/* For main(). cli_finish_json adds "ok" and the findings, prints the object and frees it. */
void cli_start_json(cli_app *app);
void cli_finish_json(cli_app *app, int exit_code);
bool cli_json_ran_out_of_memory(void);

#endif
