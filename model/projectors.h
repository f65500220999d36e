/* Projectors: the vision tower of a model, in a file of its own with the architecture "clip". This
 * has their keys and tensors, in GGUF and in a checkpoint, for the kinds that ternkit knows. */
#ifndef TK_MODEL_PROJECTORS_H
#define TK_MODEL_PROJECTORS_H

#include "model/family.h"

#define TK_PROJECTOR_ARCHITECTURE "clip"
#define TK_KEY_PROJECTOR_TYPE "clip.projector_type"
#define TK_KEY_HAS_VISION "clip.has_vision_encoder"
#define TK_KEY_VISION_EPSILON "clip.vision.attention.layer_norm_epsilon"
#define TK_KEY_IMAGE_MEAN "clip.vision.image_mean"
#define TK_KEY_IMAGE_DEVIATION "clip.vision.image_std"
#define TK_KEY_DEEPSTACK "clip.vision.is_deepstack_layers"

enum { TK_COLOURS = 3, TK_MAX_VISION_SIZE = 1 << 16 };

typedef enum tk_vision_size {
    TK_VISION_OUTPUT, /* the language model's width */
    TK_VISION_IMAGE,  /* pixels along a side */
    TK_VISION_PATCH,
    TK_VISION_WIDTH,
    TK_VISION_FFN,
    TK_VISION_LAYERS,
    TK_VISION_HEADS,
    TK_VISION_MERGE, /* so many patches along a side make one token */
    TK_VISION_SIZES
} tk_vision_size;

/* How the patches' states become the language model's. */
typedef enum tk_connector {
    TK_CONNECT_POOLED,  /* their mean, a norm and a matrix */
    TK_CONNECT_STACKED, /* side by side, into a matrix */
    TK_CONNECT_MERGED,  /* side by side, into a feed-forward; the patches have two frames */
} tk_connector;

typedef struct tk_tower {
    const char *type; /* its clip.projector_type */
    tk_connector connector;
    const char *merge_key;
    uint64_t usual_merge;       /* without that key */
    const char *model_types[3]; /* of the checkpoints that have it */
    const char *text_type;      /* of their language model, if only its own config says that */
    /* In vision_config, with transformers' defaults. The name is NULL where there is none. */
    struct {
        const char *name;
        uint64_t fallback;
    } settings[TK_VISION_SIZES];
} tk_tower;

/* Each gives NULL for a kind that ternkit does not know. */
const tk_tower *tk_tower_of(const tk_header *projector);
const tk_tower *tk_tower_in(const char *model_type);

tk_name_list tk_tower_list(void);

const char *tk_vision_key(const tk_tower *tower, tk_vision_size size);

typedef struct tk_projector {
    const tk_header *header;
    const tk_tower *tower;
    uint64_t
        sizes[TK_VISION_SIZES]; /* 0 where a key is missing, faulty or beyond TK_MAX_VISION_SIZE */
} tk_projector;

tk_projector tk_projector_read(const tk_header *header, const tk_tower *tower);

typedef enum tk_vision_form {
    TK_VISION_PLAIN,
    TK_VISION_TABLE,    /* of positions, which stays F32 */
    TK_VISION_PLUS_ONE, /* GGUF has 1 more than the checkpoint */
    TK_VISION_FRAME_0,  /* one frame of a filter that takes two */
    TK_VISION_FRAME_1
} tk_vision_form;

typedef struct tk_vision_slot {
    tk_label name, array; /* in GGUF, and in a checkpoint */
    tk_tensor shape;
    tk_vision_form form;
} tk_vision_slot;

/* Gives the tensors that the keys call for, one for each call. `*cursor` starts at 0. */
bool tk_next_vision_tensor(const tk_projector *projector, size_t *cursor, tk_vision_slot *slot);

/* The type that llama.cpp's converter gives to a tensor that is never quantized, if the rest get
 * `type`; or TK_UNKNOWN to leave it. */
tk_type tk_vision_type_for(const tk_header *header, const char *name, tk_type type);

#endif
