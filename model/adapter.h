/* The names in a LoRA adapter. A tensor's is that of the base's tensor, and then an ending. */
#ifndef TK_MODEL_ADAPTER_H
#define TK_MODEL_ADAPTER_H

#define TK_KEY_ADAPTER_TYPE "adapter.type"
#define TK_KEY_ADAPTER_ALPHA "adapter.lora.alpha"
#define TK_KEY_ADAPTER_TRIGGER "adapter.alora.invocation_tokens"

/* The update is B·A. For the embedding, A is stored transposed. */
#define TK_LORA_A ".lora_a"
#define TK_LORA_B ".lora_b"

/* The other endings are in no GGUF file. An adapter's folder has them when it is opened for
 * merging, and a merge applies them in this order. */

/* Replaces the tensor; the embedding and the head may get another number of rows. If it only
 * repeats the base's tensor, a key of the same name is true. */
#define TK_LORA_WHOLE ".lora_whole"

/* Replaces the rows that the key of the same name lists, as u32. */
#define TK_LORA_ROWS ".lora_rows"

/* Their product B·A was taken out of the base before training (PiSSA, OLoRA). */
#define TK_LORA_ORIGIN_A ".lora_origin_a"
#define TK_LORA_ORIGIN_B ".lora_origin_b"

/* Is added to a bias. */
#define TK_LORA_SHIFT ".lora_shift"

/* The length that each row is scaled to, last of all (DoRA). */
#define TK_LORA_LENGTH ".lora_length"

#endif
