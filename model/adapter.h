/* The names in a LoRA adapter. A tensor's is that of the base's tensor, and then an ending. */
#ifndef TK_MODEL_ADAPTER_H
#define TK_MODEL_ADAPTER_H

#define TK_KEY_ADAPTER_TYPE "adapter.type"
#define TK_KEY_ADAPTER_ALPHA "adapter.lora.alpha"
#define TK_KEY_ADAPTER_TRIGGER "adapter.alora.invocation_tokens"

/* The update is B·A. For the embedding, A is stored transposed. */
#define TK_LORA_A ".lora_a"
#define TK_LORA_B ".lora_b"

/* These are in no file. They are what only a merge can do with an adapter's folder, in its order. A
 * whole tensor that just repeats the base's has a key of its name, which is true. */
#define TK_LORA_WHOLE                                                                              \
    ".lora_whole"                 /* replaces the tensor; at the ends, with any number of rows     \
                                   */
#define TK_LORA_ROWS ".lora_rows" /* replace those that the key of the same name lists, as u32 */
#define TK_LORA_ORIGIN_A ".lora_origin_a" /* B·A was taken out of the base before the training */
#define TK_LORA_ORIGIN_B ".lora_origin_b"
#define TK_LORA_SHIFT ".lora_shift"   /* is added to it */
#define TK_LORA_LENGTH ".lora_length" /* of each row, in the end (DoRA) */

#endif
