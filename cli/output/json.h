/* Building the --json object. Every function takes NULL for an object or an array, and then does
 * nothing, so a tool need not ask whether JSON is wanted. A failed allocation is noticed on exit.
 */
#ifndef CLI_OUTPUT_JSON_H
#define CLI_OUTPUT_JSON_H

#include "cli/app/app.h"

/* Invalid UTF-8 becomes U+FFFD. */
json_t *cli_json_bytes(const char *text, size_t size);

/* Numbers that JSON cannot hold become strings: "nan", "inf", and integers from 2^63. */
json_t *cli_json_uint(uint64_t number);
json_t *cli_json_real(double number);

/* A metadata value, with at most `most_items` of each array. */
json_t *cli_json_value(const tk_value *value, size_t most_items);

/* Set a member. The first takes over `value`; a NULL `text` sets nothing. */
void cli_put(json_t *object, const char *key, json_t *value);
void cli_put_text(json_t *object, const char *key, const char *text);
void cli_put_uint(json_t *object, const char *key, uint64_t number);
void cli_put_real(json_t *object, const char *key, double number);
void cli_put_bool(json_t *object, const char *key, bool flag);

/* These add an empty container and return it. */
json_t *cli_put_object(json_t *object, const char *key);
json_t *cli_put_array(json_t *object, const char *key);
json_t *cli_append_object(json_t *array);

/* Appends {name, type, dims}, and returns it. */
json_t *cli_append_tensor(json_t *array, const tk_tensor *tensor);

void cli_put_findings(cli_app *app);

/* For cli_main: makes the object; and adds the findings, prints it and frees it. */
void cli_start_json(cli_app *app);
void cli_finish_json(cli_app *app, int exit_code);
bool cli_json_ran_out_of_memory(void);

#endif
