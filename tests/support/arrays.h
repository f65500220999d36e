/* safetensors files, read and written from the format's definition. */
#ifndef TESTS_ARRAYS_H
#define TESTS_ARRAYS_H

#include "tests/support/support.h"

typedef struct arrays {
    json_t *header; /* with no offsets */
    json_t *contents;
} arrays;

arrays arrays_new(void);
arrays arrays_from(const char *path);
void arrays_save(arrays a, const char *path);

/* Replaces or adds an array. With no rows it is a vector. */
void arrays_set(arrays a, const char *name, const char *dtype, size_t rows, size_t width,
                const void *bytes);

/* The bytes of an array, which may be changed. */
void *arrays_get(arrays a, const char *name);

/* A PEFT folder with a random pair of rank 3 for the small model's ffn_up. */
void save_small_adapter(const char *folder);

/* Rewrites a JSON file through a jq filter. */
void edit_json(const char *path, const char *filter);

#endif
